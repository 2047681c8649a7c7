"""Asking a server what it is, and what it knows of a model."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

THINKING_TEMPLATE = re.compile(r"<think>|\[THINK\]|enable_thinking|<\|channel\|>")

# Takes a URL and, for a POST, a body. It returns an empty object where the server has no such route.
Fetch = Callable[..., dict[str, Any]]


@dataclass(frozen=True)
class Description:
    """What a server says of itself and of one model. Each field is empty where it does not say.

    Attributes:
        address: The address under which its chat routes were found.
        kind: Such as `llamacpp`, `ollama` or `vllm`.
        name: Its name for the model.
        models: The names of the first few models that it lists.
        weights: A hash that changes when other weights are put behind the name.
        context: The most tokens that a prompt and its reply can have together.
        loaded_context: The context that Ollama has given the model, or is set to give it.
        thinks: Whether the model thinks.
        system_stops_thinking: Whether a system message takes the place of the template's own request to think.
        family: The model's architecture.
        parameters: The model's size.
    """

    address: str = ""
    kind: str = ""
    name: str = ""
    models: Sequence[str] = ()
    weights: str = ""
    context: int | None = None
    loaded_context: int = 0
    thinks: bool | None = None
    system_stops_thinking: bool = False
    family: str = ""
    parameters: int | None = None


def describe(fetch: Fetch, address: str, names: Sequence[str]) -> Description:
    """Ask the server at an address about the model that has one of these names."""
    root = address.removesuffix("/v1")
    listing = fetch(f"{address}/models")
    if not listing and address == root and (listing := fetch(f"{root}/v1/models")):
        address = f"{root}/v1"
    entries = {str(each["id"]): each for each in _objects(listing.get("data")) if "id" in each}
    # Ollama lists `qwen3` as `qwen3:latest`, and llama.cpp answers to any name with its one model.
    name = max((name for name in names if name in entries or f"{name}:latest" in entries), key=len, default="")
    alone = [each for each in entries.values() if len(entries) == 1 and each.get("owned_by") == "llamacpp"]
    entry = entries.get(name) or next(iter(alone), {})
    meta = _object(entry.get("meta"))
    abilities = f"{entry.get('supported_parameters')} {entry.get('capabilities')}"
    found = Description(
        address=address,
        kind=str(entry.get("owned_by", "")),
        name=name,
        models=list(entries)[:10],
        weights=_hash(entry.get("id"), entry.get("root"), meta),
        context=_count(entry.get("max_model_len") or entry.get("context_length") or meta.get("n_ctx")),
        thinks=True if re.search(r"'(reasoning|thinking)'(?!: False)", abilities) else None,
        parameters=_count(meta.get("n_params")),
    )
    if found.kind == "llamacpp":
        properties = fetch(f"{root}/props")
        template = str(properties.get("chat_template", ""))
        sampling = properties.get("default_generation_settings")
        weights = _hash(found.weights, properties.get("model_path"), template, sampling)
        thinks = bool(THINKING_TEMPLATE.search(template)) if template else None
        is_smollm3 = "## Custom Instructions" in template
        return replace(found, weights=weights, thinks=thinks, system_stops_thinking=is_smollm3)
    if "version" in fetch(f"{root}/api/version"):
        return _on_ollama(fetch, root, replace(found, name=name or names[0]))
    return found


def _on_ollama(fetch: Fetch, root: str, found: Description) -> Description:
    shown = fetch(f"{root}/api/show", {"model": found.name})
    if "modelfile" not in shown and "model_info" not in shown:
        return found
    facts = _object(shown.get("model_info"))
    family = str(facts.get("general.architecture", ""))
    running = _objects(fetch(f"{root}/api/ps").get("models"))
    contexts: list[Any] = [
        each.get("context_length") for each in running if each.get("name") in (found.name, f"{found.name}:latest")
    ]
    contexts += map(int, re.findall(r"num_ctx\s+(\d+)", str(shown.get("parameters"))))
    return replace(
        found,
        kind="ollama",
        # A Modelfile names its weights by their hash. Its parameters come in no fixed order.
        weights=_hash(sorted(str(shown.get("modelfile")).splitlines())),
        context=_count(facts.get(f"{family}.context_length")),
        loaded_context=max(filter(_count, contexts), default=0),
        thinks="thinking" in str(shown["capabilities"]) if "capabilities" in shown else None,
        family=family,
    )


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [_object(each) for each in value] if isinstance(value, list) else []


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


def _hash(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
