"""The syntax of scripts: calls with literal arguments. Text becomes data here, and is never given to Python."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from simulator.errors import StmapError

VERSION = 2  # in format 1, attention is separate tasks
HEADER = "# stmap script, format"

MAX_NESTING = 8
MAX_DIGITS = 18

_TOKEN = re.compile(
    r"""(?P<skip>(?:[^\S\n]|[\ufeff\u200b\x1a])++|\#[^\n]*+)
    |(?P<word>[^\W\d]\w*+)
    |(?P<number>[-+]?[0-9][\w.]*+)
    |(?P<text>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'
        |[\u201c-\u201e\u00ab][^"\u201c-\u201e\u00bb\n]*+["\u201c-\u201e\u00bb]
        |[\u2018-\u201a][^'\u2018-\u201a\n]*+['\u2018-\u201a])
    |(?P<mark>[\s\S])""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[\\"'nrt])""")
_VERSION_LINE = re.compile(rf"^[^\S\n]*#[^\S\n]*{HEADER[2:]}[^\S\n]+([0-9]{{1,9}})", re.IGNORECASE | re.MULTILINE)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_QUOTES = "\"'\u201c\u201d\u201e\u00ab\u2018\u2019\u201a"


class ScriptError(StmapError):
    """A fault at an offset in a script's text."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


class UnfinishedError(ScriptError):
    """The text ends inside a call, so further lines may still complete it."""


class Argument(NamedTuple):
    keyword: str | None
    value: Any
    offset: int


class Call(NamedTuple):
    verb: str
    arguments: tuple[Argument, ...]
    offset: int


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def literal(value: Any) -> str:
    """The text that `parse` reads back as `value`; tuples come back as lists."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    return repr(value)


def stated_version(text: str) -> int | None:
    return int(header[1]) if (header := _VERSION_LINE.search(text)) else None


def parse(text: str) -> Iterator[Call]:
    """The calls in order, with verbs and keywords in lower case."""
    if (header := _VERSION_LINE.search(text)) and int(header[1]) > VERSION:
        message = f"script format {header[1]} is newer than {VERSION}, which this reads; upgrade stmap"
        raise ScriptError(message, header.start(1))
    return _Parser(text).calls()


def is_unfinished(text: str) -> bool:
    """Whether the text is right so far, and ends inside a call."""
    try:
        list(parse(text))
    except ScriptError as error:
        return isinstance(error, UnfinishedError)
    return False


def unquoted(text: str) -> str:
    return _ESCAPE.sub(_unescaped, text[1:-1])


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _shown(token: _Token) -> str:
    return "the end of the line" if token.text in ("", "\n") else repr(token.text[:40])


class _Parser:
    def __init__(self, text: str) -> None:
        found = (_Token(match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
        self._tokens = (token for token in found if token.kind != "skip")
        self._end = _Token("end", "", len(text))
        self._open: list[_Token] = []
        self._next = next(self._tokens, self._end)

    def calls(self) -> Iterator[Call]:
        while (verb := self._take()) is not self._end:
            if verb.text in ("\n", ";"):
                continue
            if verb.kind != "word":
                raise ScriptError(f"{_shown(verb)} is not a verb; begin a call, or a comment with #", verb.offset)
            arguments = tuple(self._arguments()) if self._next.text == "(" else ()
            if self._next.text not in ("", "\n", ";"):
                remedy = 'write one call a line, with no prefix, as in split("conv", y=2)'
                raise ScriptError(f"{_shown(self._next)} cannot follow {verb.text!r} here; {remedy}", self._next.offset)
            yield Call(verb.text.lower(), arguments, verb.offset)

    def _take(self) -> _Token:
        token, self._next = self._next, next(self._tokens, self._end)
        while self._open and self._next.text == "\n":
            self._next = next(self._tokens, self._end)
        return token

    def _items(self) -> Iterator[None]:
        """Consumes a pair of brackets and the commas between them. At each yield, the caller consumes one item."""
        self._open.append(opener := self._next)
        if len(self._open) > MAX_NESTING:
            raise ScriptError(f"brackets nest deeper than the limit of {MAX_NESTING}; use fewer", opener.offset)
        self._take()
        closer = _CLOSERS[opener.text]
        while self._next.text != closer:
            yield
            if self._next.text != closer:
                self._expect(",", f"add a comma, or the {closer} that closes the {opener.text}")
        self._open.pop()
        self._take()

    def _expect(self, mark: str, remedy: str) -> None:
        if (token := self._take()).text != mark:
            raise self._unexpected(token, remedy)

    def _unexpected(self, token: _Token, remedy: str) -> ScriptError:
        if token is self._end:
            opener = self._open[-1]
            return UnfinishedError(f"this {opener.text} is never closed; add {_CLOSERS[opener.text]}", opener.offset)
        if token.text in _QUOTES:
            return ScriptError("this quote is never closed; end the text on the same line", token.offset)
        return ScriptError(f"{_shown(token)} is unexpected; {remedy}", token.offset)

    def _arguments(self) -> Iterator[Argument]:
        keywords: set[str] = set()
        for _ in self._items():
            offset, word = self._next.offset, self._take() if self._next.kind == "word" else None
            if word and self._next.text == "=":
                self._take()
                if (keyword := word.text.lower()) in keywords:
                    raise ScriptError(f"{keyword} is given twice; keep one", offset)
                keywords.add(keyword)
                yield Argument(keyword, self._value(), offset)
                continue
            value = self._constant(word) if word else self._value()
            if keywords:
                raise ScriptError("a value without a keyword follows one with; move it before them", offset)
            yield Argument(None, value, offset)

    def _value(self) -> Any:
        if self._next.text in ("[", "("):
            return [self._value() for _ in self._items()]
        if self._next.text == "{":
            return self._table()
        token = self._take()
        if token.kind == "text":
            return unquoted(token.text)
        if token.kind == "word":
            return self._constant(token)
        if token.kind == "number":
            return self._number(token)
        raise self._unexpected(token, "give a whole number, a name in quotes or a list")

    def _table(self) -> dict[Any, Any]:
        table: dict[Any, Any] = {}
        for _ in self._items():
            offset, key = self._next.offset, self._value()
            if type(key) is not int or key in table:
                raise ScriptError(f"{key!r} cannot be a key here; give each logical core's number once", offset)
            self._expect(":", "add a colon, as in {0: [2, 3]}")
            table[key] = self._value()
        return table

    def _constant(self, word: _Token) -> bool | None:
        if word.text.lower() not in _CONSTANTS:
            message = f"{_shown(word)} is not a value, as a script has no variables or code; put a name in quotes"
            raise ScriptError(message, word.offset)
        return _CONSTANTS[word.text.lower()]

    def _number(self, token: _Token) -> int:
        if not re.fullmatch(rf"[-+]?[0-9]{{1,{MAX_DIGITS}}}", digits := token.text.replace("_", "")):
            message = f"{_shown(token)} is not a whole number of up to {MAX_DIGITS} digits; give one"
            raise ScriptError(message, token.offset)
        return int(digits)
