"""An encoder's pretrained weights: from a local file, or from the model hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from napari_histograph.errors import ModelError

_FILE = "model.safetensors"


def find_weights(repository: str, local: Path | None) -> Path:
    """The network is asked only for what is not on disk. There is no falling back to random."""
    if local is not None:
        if not local.is_file() or local.suffix != ".safetensors":
            raise ModelError(f"{local}: the encoder's weights must be a .safetensors file.")
        return local
    if isinstance(cached := try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    try:
        return Path(str(hf_hub_download(repository, _FILE)))
    except Exception as error:  # The hub's client, its HTTP library and the disk each have theirs.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The download of the encoder's weights failed ({cause}). Check the connection, or "
            f"fetch {_FILE} from huggingface.co/{repository} on another machine and choose it "
            '("Encoder weights", or --weights).'
        ) from error
