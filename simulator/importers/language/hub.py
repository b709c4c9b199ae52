"""Fetches a config.json, and nothing else, from the Hugging Face hub."""

from pathlib import Path

from simulator.errors import StmapError

CONFIG = "config.json"
HUB_PREFIX = "hf:"


def fetch_config(repository: str) -> Path:
    """The file in huggingface_hub's cache. A copy from an earlier run serves when the hub does not."""
    import huggingface_hub as hub  # slow to import

    place = HUB_PREFIX + repository[:200]
    try:
        url = hub.hf_hub_url(repository, CONFIG)
    except ValueError:
        raise StmapError(f"{place}: not a repository's name; write hf:ORG/NAME, as in hf:Qwen/Qwen3-8B") from None
    try:
        # A download would try an unreachable hub again and again. This asks once.
        hub.get_hf_file_metadata(url)
        return Path(hub.hf_hub_download(repository, CONFIG))
    except Exception as error:  # those of the hub, of its HTTP client and of the disk share no base class
        if isinstance(cached := hub.try_to_load_from_cache(repository, CONFIG), str):
            return Path(cached)
        raise StmapError(f"{place}: {_explained(error)}, or get its {CONFIG} another way and give that file") from None


def _explained(error: Exception) -> str:
    """The cause, and a first remedy."""
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return "the repository is gated; accept its terms on the hub and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return "there is no such repository, or it is private; check the name and HF_TOKEN"
        case errors.RemoteEntryNotFoundError():
            return f"the repository has no {CONFIG}; name one in the format of transformers"
        case errors.HfHubHTTPError():
            return f"the hub refuses it (HTTP {error.response.status_code}); check the name and HF_TOKEN"
        case errors.OfflineModeIsEnabled():
            return "it is not in the cache, and HF_HUB_OFFLINE is set; unset that"
        case OSError(filename=str(file)):
            return f"cannot write {file} ({error.strerror}); set HF_HOME to another folder"
    return f"the hub cannot be reached ({type(error).__name__}); check the network"
