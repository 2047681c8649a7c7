"""Finding the GGUF file that the embedded engine runs."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from metareason.runtime.errors import InputError, RunStopped

logger = logging.getLogger(__name__)

RECOMMENDED = ("ibm-granite/granite-4.2-3b-GGUF", "granite-4.2-3b-Q4_K_M.gguf")
RECOMMENDED_NAME = "granite-4.2-3b"
SMOLLM2_SIZES = {"smollm2-1.7b": "1.7B", "smollm2-360m": "360M", "smollm2-135m": "135M"}
_CHECKPOINT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def find_weights(name: str) -> Path:
    """The GGUF file for `local`, `local/NAME` or a path, fetched on first use."""
    short = name.removeprefix("local/").lower()
    if short in SMOLLM2_SIZES:
        return _smollm2(SMOLLM2_SIZES[short])
    if short == RECOMMENDED_NAME:
        return _download(*RECOMMENDED)
    if name == "local":
        return _best_at_hand()
    path = Path(name.removeprefix("local/")).expanduser()
    if not path.is_file():
        known = ", ".join(f"local/{key}" for key in (RECOMMENDED_NAME, *SMOLLM2_SIZES))
        raise InputError(f"There is no model file {path}. Give a GGUF file, or one of local, {known}.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path} is not a GGUF file.")
    return path


def _best_at_hand() -> Path:
    """The recommended weights or the fallback. A refusal is remembered, so that `local` stays one model."""
    refused = user_cache_path("metareason", ensure_exists=True) / "local-is-smollm2"
    if not refused.exists() or _cached(*RECOMMENDED):
        with suppress(RunStopped):
            return _download(*RECOMMENDED)
    logger.warning("`local` is SmolLM2-1.7B-Instruct, since the model hub did not supply local/%s.", RECOMMENDED_NAME)
    weights = _smollm2("1.7B")
    refused.touch()
    return weights


def _cached(repo: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, file)
    return Path(found) if isinstance(found, str) else None


def _download(repo: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return _cached(repo, file) or Path(hf_hub_download(repo, file))
    except Exception as error:  # noqa: BLE001  The hub's client lets the errors of its transports through.
        said = " ".join(str(error).split())[:200]
        raise RunStopped(f"Could not get {repo} ({said}). You can pass a GGUF file as the model.") from None


def _smollm2(size: str) -> Path:
    from filelock import FileLock

    repo = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    target = user_cache_path("metareason", ensure_exists=True) / f"SmolLM2-{size}-Instruct-Q4_0.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            files = {name: _download(repo, name) for name in _CHECKPOINT_FILES}
            logger.warning("Converting %s to %s. This is done once.", repo, target)
            _convert(files, target.with_suffix(".partial"))
            target.with_suffix(".partial").replace(target)
    return target


def _convert(files: dict[str, Path], target: Path) -> None:
    """Write a Llama-architecture checkpoint as a Q4_0 GGUF file."""
    import gguf
    import ml_dtypes  # noqa: F401  Lets NumPy read bfloat16, so that PyTorch is not needed.
    from safetensors import safe_open

    config, tokenizer, chat = (json.loads(files[name].read_bytes()) for name in _CHECKPOINT_FILES[:3])
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config, tokenizer, chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(files["model.safetensors"], "numpy") as checkpoint:
        for key in checkpoint.keys():  # noqa: SIM118  It is not iterable.
            tensor = checkpoint.get_tensor(key).astype("float32")
            if count := heads.get(key.split(".")[-2]):
                # llama.cpp rotates neighbouring pairs of a head's rows, where the checkpoint pairs its two halves.
                tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            kinds = gguf.GGMLQuantizationType
            kind = kinds.F32 if tensor.ndim == 1 else kinds.Q8_0 if "embed" in key else kinds.Q4_0
            writer.add_tensor(str(names.get_name(key, (".weight",))), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any], chat_template: str) -> None:
    from gguf import TokenType

    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if token in special else TokenType.NORMAL for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)
