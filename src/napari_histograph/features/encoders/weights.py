"""An encoder's files: from a local folder, or from the model hub. None of them is run as code."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from napari_histograph.errors import ModelError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt")


def find_weights(repository: str, local: Path | None) -> Path:
    """There is no falling back to random weights."""
    if local is None:
        return _fetch(repository, _WEIGHTS, "weights")
    if not local.is_file() or local.suffix not in _SUFFIXES:
        raise ModelError(f"{local}: the encoder's weights must be a .safetensors or .bin file.")
    return local


def find_config(repository: str, name: str, weights: Path | None) -> Path:
    """One that lies beside the user's own copy of the weights is taken first."""
    if weights and (beside := weights.parent / name).is_file():
        return beside
    return _fetch(repository, [name], name)


def _fetch(repository: str, names: Sequence[str], what: str) -> Path:
    """The first of `names` that there is. The network is asked only if none is on disk."""
    page = f"huggingface.co/{repository}"
    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
    for name in names:
        try:
            return Path(str(hf_hub_download(repository, name)))
        except Exception as error:  # The hub's client, its HTTP library and the disk have theirs.
            if refusal := _refusal(error, repository):
                raise ModelError(refusal) from error
            unreached = isinstance(error, errors.LocalEntryNotFoundError)
            if isinstance(error, errors.EntryNotFoundError) and not unreached:
                continue
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ModelError(
                f"The download of the encoder's {what} failed ({cause}). Check the name and the "
                f"connection, or copy the weights and any .json files from {page} into one folder, "
                'and choose the weights ("Encoder weights", or --weights).'
            ) from error
    raise ModelError(
        f"{page}: has no {' or '.join(names)}. Choose an image model in the format of timm or of "
        "transformers."
    )


def _refusal(error: Exception, repository: str) -> str:
    """Empty unless the hub said no. Its client reports some refusals as a failure to connect."""
    page, gated = f"huggingface.co/{repository}", isinstance(error, errors.GatedRepoError)
    if isinstance(error, errors.RepositoryNotFoundError) and not gated:
        return (
            f"{page}: does not exist, or is private. Check the encoder's name, or sign in on this "
            "machine (hf auth login)."
        )
    answers = (getattr(each, "response", None) for each in (error, error.__cause__))
    if not (gated or any(getattr(answer, "status_code", 0) in (401, 403) for answer in answers)):
        return ""
    return (
        f"{repository}: you have no token that gives access to it. Its authors must grant access: "
        f"ask at {page}. Then sign in on this machine (hf auth login), or set HF_TOKEN, with a "
        "token that may read gated repositories (huggingface.co/settings/tokens)."
    )
