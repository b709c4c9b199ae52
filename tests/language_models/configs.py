"""Tiny configurations, in the spellings that published files use."""

import json

SIZES = {
    "vocab_size": 40,
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_TRAINED = {"original_max_position_embeddings": 8}
_LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 0.1, "high_freq_factor": 1.0, **_TRAINED}
_LONG = {"type": "longrope", "short_factor": [1.0, 1.5], "long_factor": [2.0, 5.0]}
_SLIDING = ["sliding_attention", "full_attention"]


def config(model_type, **fields):
    return {"model_type": model_type, **SIZES, **fields}


CONFIGS = {
    "llama": config("llama"),
    "llama-3": config("llama", rope_scaling=_LLAMA_3, rope_theta=50.0, head_dim=8, tie_word_embeddings=True),
    "llama-biased": config(
        "llama",
        attention_bias=True,
        mlp_bias=True,
        num_key_value_heads=None,
        hidden_act="gelu",
        rope_parameters={"rope_type": "linear", "factor": 3.0, "rope_theta": 20.0},
    ),
    "llama-dynamic": config(
        "llama", max_position_embeddings=6, rope_scaling={"type": "dynamic", "factor": 2.0}, hidden_act="relu"
    ),
    "mistral": config("mistral", sliding_window=4, head_dim=10, num_key_value_heads=1),
    "mixtral": config("mixtral", num_local_experts=4, num_experts_per_tok=2),
    "qwen2": config("qwen2", use_sliding_window=True, sliding_window=3, max_window_layers=1),
    "qwen2-yarn": config(
        "qwen2", sliding_window=3, rope_theta=9.0, rope_scaling={"type": "yarn", "factor": 4.0, **_TRAINED}
    ),
    "qwen3": config(
        "qwen3", head_dim=4, attention_bias=True, use_sliding_window=True, sliding_window=5, layer_types=_SLIDING
    ),
    "phi3": config("phi3", hidden_size=32, partial_rotary_factor=0.5, rope_scaling=_LONG, sliding_window=6, **_TRAINED),
    "phi3-short": config("phi3", hidden_size=16, rope_scaling=_LONG, original_max_position_embeddings=16),
    "gemma": config("gemma", head_dim=8, hidden_act="gelu", hidden_activation=None),
    "gemma2": config(
        "gemma2",
        head_dim=8,
        sliding_window=4,
        query_pre_attn_scalar=5,
        attn_logit_softcapping=0.5,
        final_logit_softcapping=2.0,
    ),
    "gemma3": config(
        "gemma3_text",
        head_dim=8,
        sliding_window=4,
        sliding_window_pattern=2,
        query_pre_attn_scalar=5,
        rope_local_base_freq=7.0,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "gpt2": {"model_type": "gpt2", "vocab_size": 40, "n_embd": 24, "n_layer": 2, "n_head": 4, "n_positions": 32},
}
CONFIGS["gpt2-scaled"] = CONFIGS["gpt2"] | {
    "n_inner": 10,
    "scale_attn_weights": False,
    "scale_attn_by_inverse_layer_idx": True,
    "tie_word_embeddings": False,
}


def saved(folder, fields):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(fields, indent=2))
    return folder
