"""Converting a SmolLM checkpoint to a Q4_0 GGUF file, without PyTorch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Lets NumPy read bfloat16.
from safetensors import safe_open

# For each type of checkpoint, llama.cpp's names for its architecture and for its way of splitting text.
_TYPES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe")}


def convert(files: dict[str, Path], target: Path) -> None:
    """Write the checkpoint whose files are given by name."""
    config, tokenizer, chat = (
        json.loads(files[name].read_bytes()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    architecture, splitting = _TYPES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer, splitting)
    writer.add_chat_template(chat.get("chat_template") or files["chat_template.jinja"].read_text("utf-8"))
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for shard in (path for name, path in files.items() if name.endswith(".safetensors")):
        _add_tensors(writer, config, names, shard)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], splitting: str) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    kinds = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], names: gguf.TensorNameMap, shard: Path) -> None:
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    kinds = gguf.GGMLQuantizationType
    with safe_open(shard, "numpy") as checkpoint:
        for key in checkpoint.keys():  # noqa: SIM118  It is not iterable.
            tensor = checkpoint.get_tensor(key).astype("float32")
            if count := heads.get(key.split(".")[-2]):
                # llama.cpp rotates neighbouring pairs of a head's rows, where the checkpoint pairs its two halves.
                tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            kind = kinds.F32 if tensor.ndim == 1 else kinds.Q8_0 if "embed" in key else kinds.Q4_0
            writer.add_tensor(str(names.get_name(key, (".weight",))), gguf.quantize(tensor, kind), raw_dtype=kind)
