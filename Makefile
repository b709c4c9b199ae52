PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint clean clean-kernels

demo: $(VENV)/.installed
	$(BIN)/stmap map resnet18 --chip tile16 --batch 4 --seconds 5 --out out/demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean-kernels:
	find simulator envs mapper -name "*.nb[ci]" -delete

clean: clean-kernels
	rm -rf $(VENV) out build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt torch==2.13.0
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,cluster,rl]'
	touch $@ $(VENV)/.installed
