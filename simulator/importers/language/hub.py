"""Fetches a config.json, and nothing else, from the Hugging Face hub."""

from pathlib import Path

CONFIG = "config.json"
HUB_PREFIX = "hf:"


def fetch_config(repository: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import

    return Path(hf_hub_download(repository, CONFIG))
