"""Models that run in this process: GGUF files on llama.cpp, and exported folders on OpenVINO."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from metareason.runtime.errors import InputError
from metareason.runtime.models import llama, openvino
from metareason.runtime.models.metadata import read_metadata
from metareason.runtime.models.weights import find_weights

# SmolLM3's own template puts today's date in every prompt, so that no reply could be repeated tomorrow. Without
# thinking, this is the form that its `/system_override` gives. With thinking it keeps the header that the model was
# trained on, less the dates, and opens the thought. As in that training, no end-of-turn token follows the header.
SMOLLM3_TEMPLATE = (
    "{%- set thinking = enable_thinking is defined and enable_thinking -%}"
    "{%- set system = messages[0].content if messages[0].role == 'system'"
    " else 'You are a helpful AI assistant named SmolLM, trained by Hugging Face.' -%}"
    "{%- set opening = '<|im_start|>assistant\\n' + ('' if thinking else '<think>\\n\\n</think>\\n') -%}"
    "{{- '<|im_start|>system\\n' -}}"
    "{%- if thinking -%}"
    "{{- '## Metadata\\n\\nReasoning Mode: /think\\n\\n## Custom Instructions\\n\\n' + system + '\\n\\n' -}}"
    "{%- else -%}{{- system + '<|im_end|>\\n' -}}{%- endif -%}"
    "{%- for message in messages -%}"
    "{%- if message.role == 'assistant' -%}{{- opening + message.content + '<|im_end|>\\n' -}}"
    "{%- elif message.role != 'system' or not loop.first -%}"
    "{{- '<|im_start|>user\\n' + message.content + '<|im_end|>\\n' -}}"
    "{%- endif -%}"
    "{%- endfor -%}"
    "{%- if add_generation_prompt -%}{{- opening + ('<think>\\n' if thinking else '') -}}{%- endif -%}"
)
_EXPORT_FILES = (
    "config.json",
    *(f"openvino_{part}.{kind}" for part in ("model", "tokenizer", "detokenizer") for kind in ("xml", "bin")),
)


@dataclass(frozen=True)
class LocalModel:
    """What is known of a local model without loading it, and the way to ask it.

    Attributes:
        name: Such as `local/SmolLM3-3B-Q4_0`, after the file or folder.
        identity: What tells these weights and this template from others of that name, for the reply cache.
        context: The tokens that a prompt and its reply can have together.
        template: The chat template in use.
        family: The architecture, such as `smollm3` or `llama` (which SmolLM2 is). Empty if the file does not say.
        size: The weights' bytes.
        grammar: Whether a request may hold a `grammar`.
        send: Takes a chat-completions body and a timeout in seconds (or None). Returns the reply's body, with any
            thinking in `reasoning_content`, or `{"error": {"code": STATUS, "message": ...}}`. A last message from the
            assistant is continued, and the reply repeats it. At the timeout it frees the engine and raises
            `lm15.TimeoutError`. The weights load at the first request, so a replay never loads them.
    """

    name: str
    identity: str
    context: int
    template: str = field(repr=False)
    family: str
    size: int
    grammar: bool
    send: Callable[[dict[str, Any], float | None], dict[str, Any]] = field(repr=False)


def is_local(name: str) -> bool:
    """Whether the name means weights that run in this process."""
    if name == "local" or name.startswith("local/") or name.lower().endswith(".gguf"):
        return True
    # A folder that merely shares a hosted model's name, as a folder of its results might, is no model.
    written_as_path = name.startswith((".", "~")) or Path(name).is_absolute() or name.endswith(("/", "\\"))
    return written_as_path or any(Path(name, file).is_file() for file in _EXPORT_FILES[1:])


def open_local(name: str) -> LocalModel:
    """The model that a local name means, downloaded and converted if need be."""
    path = Path(name.removeprefix("local/")).expanduser()
    if name != "local" and name != "local/" and path.is_dir():
        return _open_export(path.resolve())
    return _open_gguf(find_weights(name))


def _open_gguf(weights: Path) -> LocalModel:
    metadata = read_metadata(weights)
    family = metadata.get("general.architecture", "")
    context = min(metadata.get(f"{family}.context_length", llama.POOL_TOKENS), llama.POOL_TOKENS)
    ours = SMOLLM3_TEMPLATE if family == "smollm3" else ""
    template, size = ours or metadata.get("tokenizer.chat_template", ""), weights.stat().st_size
    send = llama.Embedded(weights, context, ours)
    return LocalModel(
        f"local/{weights.stem}", _identity(weights, template), context, template, family, size, True, send
    )


def _open_export(folder: Path) -> LocalModel:
    if missing := [name for name in _EXPORT_FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not an OpenVINO export of a language model: it has no {', '.join(missing)}.")
    if not find_spec("openvino_genai"):
        raise InputError(f"{folder} needs OpenVINO. Install metareason with its extra: metareason[openvino].")
    config, weights = _read_object(folder / "config.json"), folder / "openvino_model.bin"
    family = config.get("model_type", "")
    context = min(config.get("max_position_embeddings", openvino.CONTEXT_TOKENS), openvino.CONTEXT_TOKENS)
    ours = SMOLLM3_TEMPLATE if family == "smollm3" else ""
    template, size = ours or _exported_template(folder), weights.stat().st_size
    send = openvino.Exported(folder, context, ours)
    return LocalModel(
        f"local/{folder.name}", _identity(weights, template), context, template, family, size, False, send
    )


def _exported_template(folder: Path) -> str:
    if (folder / "chat_template.jinja").is_file():
        return (folder / "chat_template.jinja").read_text("utf-8")
    settings = folder / "tokenizer_config.json"
    return str(_read_object(settings).get("chat_template", "")) if settings.is_file() else ""


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a JSON object: {error}") from None


def _identity(weights: Path, template: str) -> str:
    """Two tunings of one model have the same size, so a piece from the middle of the weights is hashed too."""
    size = weights.stat().st_size
    with weights.open("rb") as file:
        file.seek(size // 2)
        return f"{size}-{hashlib.sha256(file.read(2**20) + template.encode()).hexdigest()[:16]}"
