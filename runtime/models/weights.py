"""Finding the GGUF file that a local model's name means."""

import logging
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from metareason.runtime.errors import InputError, RunStopped

logger = logging.getLogger(__name__)

_SMOLLM3_FILE = ("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf")
_SMOLLM3_SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
_GRANITE_FILE = ("ibm-granite/granite-4.2-3b-GGUF", "granite-4.2-3b-Q4_K_M.gguf")
_SMOLLM2_SIZES = {"smollm2-1.7b": "1.7B", "smollm2-360m": "360M", "smollm2-135m": "135M"}
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


def find_weights(name: str) -> Path:
    """The GGUF file for `local`, `local/NAME`, `local/hf:REPO/FILE` or a path, fetched on first use."""
    rest = name.removeprefix("local/")
    if name == "local" or rest.lower() == "smollm3-3b":
        return _smollm3()
    if size := _SMOLLM2_SIZES.get(rest.lower()):
        return _converted(f"SmolLM2-{size}-Instruct", "model.safetensors")
    if rest.lower() == "granite-4.2-3b":
        return _download(*_GRANITE_FILE)
    path = _from_hub(rest.removeprefix("hf:")) if rest.startswith("hf:") else Path(rest).expanduser()
    if not path.is_file():
        known = ", ".join(f"local/{key}" for key in ("granite-4.2-3b", *_SMOLLM2_SIZES, "hf:REPO/FILE"))
        raise InputError(f"There is no model file {path}. Give a GGUF file, or one of local, {known}.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path} is not a GGUF file.")
    return path


def _from_hub(address: str) -> Path:
    parts = address.split("/")
    if len(parts) < 3 or {"", ".", ".."} & set(parts) or not address.lower().endswith(".gguf"):
        raise InputError(f"Name a file on the hub as local/hf:OWNER/REPOSITORY/FILE.gguf, not local/hf:{address}.")
    return _download("/".join(parts[:2]), "/".join(parts[2:]))


def _smollm3() -> Path:
    """The published GGUF file, or else our conversion. A conversion is kept to, so that `local` stays one file."""
    if not _conversion_path("SmolLM3-3B").exists():
        with suppress(RunStopped):
            return _download(*_SMOLLM3_FILE)
        logger.warning("The model hub did not supply %s. Trying the same model's checkpoint (6 GB).", _SMOLLM3_FILE[0])
    return _converted("SmolLM3-3B", "chat_template.jinja", *_SMOLLM3_SHARDS)


def _conversion_path(model: str) -> Path:
    return user_cache_path("metareason", ensure_exists=True) / f"{model}-Q4_0.gguf"


def _converted(model: str, *other_files: str) -> Path:
    from filelock import FileLock

    repo, target = f"HuggingFaceTB/{model}", _conversion_path(model)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            from metareason.runtime.models.convert import convert

            files = {name: _download(repo, name) for name in (*_DESCRIPTIONS, *other_files)}
            logger.warning("Converting %s to %s. This is done once.", repo, target)
            convert(files, target.with_suffix(".partial"))
            target.with_suffix(".partial").replace(target)
    return target


def _download(repo: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repo, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repo, file))
    except Exception as error:  # noqa: BLE001  The hub's client lets the errors of its transports through.
        said = " ".join(str(error).split())[:200]
        raise RunStopped(f"Could not get {repo} ({said}). You can pass a GGUF file as the model.") from None
