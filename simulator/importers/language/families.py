"""The families of language models. Each says how it differs from Llama."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Modules(NamedTuple):
    """transformers' names. Those from `attention_norm` on lie within a layer, and None is a module that is lacking."""

    embedding: str = "model.embed_tokens"
    positions: str | None = None  # a learnt embedding, in place of rotary ones
    layers: str = "model.layers"
    final_norm: str = "model.norm"
    attention_norm: str = "input_layernorm"
    attention: str = "self_attn"
    query: str = "self_attn.q_proj"
    key: str = "self_attn.k_proj"
    value: str = "self_attn.v_proj"
    query_norm: str | None = None
    key_norm: str | None = None
    output: str = "self_attn.o_proj"
    output_norm: str | None = None  # before the residual is added
    mlp_norm: str = "post_attention_layernorm"
    router: str | None = None
    gate: str | None = "mlp.gate_proj"
    up: str = "mlp.up_proj"
    down: str = "mlp.down_proj"
    down_norm: str | None = None  # before the residual is added


class Family(NamedTuple):
    # The fields of `Config` that its config.json may set, beside `SHARED`, with transformers' defaults.
    defaults: Mapping[str, Any]
    fixed: Mapping[str, Any] = {}  # the fields that it cannot set, where they differ from `Config`'s own defaults
    spellings: Mapping[str, str] = {}  # its own names for fields
    synonyms: Mapping[str, str] = {}  # names of activations or of rope types that mean another here
    modules: Modules = Modules()
    centred_norms: bool = False  # LayerNorm with a bias, in place of RMSNorm
    scaled_embedding: bool = False  # by the square root of the hidden size
    biased_qkv: bool = False  # whatever `attention_bias` says


SHARED = ("dtype", "head_dim", "hidden_act", "tie_word_embeddings")


def _sizes(vocabulary: int, hidden: int, intermediate: int | None, layers: int, heads: int) -> dict[str, Any]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }


def _like_llama(positions: int, key_heads: int | None, **others: Any) -> dict[str, Any]:
    rope = {"rope_theta": 1e4, "rope_scaling": None, "rope_parameters": None, "original_max_position_embeddings": None}
    own = {"max_position_embeddings": positions, "num_key_value_heads": key_heads, "rms_norm_eps": 1e-6}
    return rope | own | others


_QWEN_WINDOWS = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28, "layer_types": None}
_GEMMA = {"head_dim": 256, "hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": True, "attention_bias": False}
_GEMMA_2 = _GEMMA | {"query_pre_attn_scalar": 256, "sliding_window": 4096, "layer_types": None}
_GEMMA_2_MODULES = Modules(
    output_norm="post_attention_layernorm", mlp_norm="pre_feedforward_layernorm", down_norm="post_feedforward_layernorm"
)

FAMILIES: Mapping[str, Family] = {
    "llama": Family(_sizes(32000, 4096, 11008, 32, 32) | _like_llama(2048, None, attention_bias=False, mlp_bias=False)),
    "mistral": Family(_sizes(32000, 4096, 14336, 32, 32) | _like_llama(131072, 8, sliding_window=4096)),
    "mixtral": Family(
        _sizes(32000, 4096, 14336, 32, 32)
        | _like_llama(131072, 8, sliding_window=None, rms_norm_eps=1e-5, rope_theta=1e6)
        | {"num_local_experts": 8, "num_experts_per_tok": 2},
        modules=Modules(
            router="mlp.gate", gate="mlp.experts.gate_proj", up="mlp.experts.up_proj", down="mlp.experts.down_proj"
        ),
    ),
    "qwen2": Family(_sizes(151936, 4096, 22016, 32, 32) | _like_llama(32768, 32, **_QWEN_WINDOWS), biased_qkv=True),
    "qwen3": Family(
        _sizes(151936, 4096, 22016, 32, 32)
        | _like_llama(32768, 32, head_dim=128, attention_bias=False)
        | _QWEN_WINDOWS,
        modules=Modules(query_norm="self_attn.q_norm", key_norm="self_attn.k_norm"),
    ),
    "phi3": Family(
        _sizes(32064, 3072, 8192, 32, 32)
        | _like_llama(4096, None, sliding_window=None, rms_norm_eps=1e-5)
        | {"original_max_position_embeddings": 4096, "partial_rotary_factor": 1.0},
        synonyms={"su": "longrope", "yarn": "longrope"},
        modules=Modules(
            query="self_attn.qkv_proj.q_proj",
            key="self_attn.qkv_proj.k_proj",
            value="self_attn.qkv_proj.v_proj",
            gate="mlp.gate_up_proj.gate_proj",
            up="mlp.gate_up_proj.up_proj",
        ),
    ),
    "gemma": Family(
        _sizes(256000, 3072, 24576, 28, 16) | _like_llama(8192, 16, **_GEMMA),
        spellings={"hidden_activation": "hidden_act"},
        synonyms={"gelu": "gelu_pytorch_tanh"},
        scaled_embedding=True,
    ),
    "gemma2": Family(
        _sizes(256000, 2304, 9216, 26, 8)
        | _like_llama(8192, 4, **_GEMMA_2, attn_logit_softcapping=50.0, final_logit_softcapping=30.0),
        fixed={"sliding_window_pattern": 2},
        spellings={"hidden_activation": "hidden_act"},
        modules=_GEMMA_2_MODULES,
        scaled_embedding=True,
    ),
    "gemma3_text": Family(
        _sizes(262208, 2304, 9216, 26, 8)
        | _like_llama(131072, 4, **_GEMMA_2, final_logit_softcapping=None, sliding_window_pattern=6)
        | {"rope_theta": 1e6, "rope_local_base_freq": 1e4},
        spellings={"hidden_activation": "hidden_act"},
        modules=_GEMMA_2_MODULES._replace(query_norm="self_attn.q_norm", key_norm="self_attn.k_norm"),
        scaled_embedding=True,
    ),
    "gpt2": Family(
        _sizes(50257, 768, None, 12, 12)
        | {"max_position_embeddings": 1024, "hidden_act": "gelu_new", "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
        | {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
        fixed={"attention_bias": True, "mlp_bias": True},
        spellings={
            "n_embd": "hidden_size",
            "n_inner": "intermediate_size",
            "n_layer": "num_hidden_layers",
            "n_head": "num_attention_heads",
            "n_positions": "max_position_embeddings",
            "activation_function": "hidden_act",
            "layer_norm_epsilon": "rms_norm_eps",
        },
        modules=Modules(
            embedding="transformer.wte",
            positions="transformer.wpe",
            layers="transformer.h",
            final_norm="transformer.ln_f",
            attention_norm="ln_1",
            attention="attn",
            query="attn.c_attn.q_proj",
            key="attn.c_attn.k_proj",
            value="attn.c_attn.v_proj",
            output="attn.c_proj",
            mlp_norm="ln_2",
            gate=None,
            up="mlp.c_fc",
            down="mlp.c_proj",
        ),
        centred_norms=True,
    ),
}
