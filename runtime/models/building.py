"""Building a model from its name."""

import math
import os
import re
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy import lm15

from metareason.runtime.errors import InputError
from metareason.runtime.models.chat import AsyncLlamaEngine, LlamaEngine, Remote
from metareason.runtime.models.llama import Embedded
from metareason.runtime.models.profile import SMALL_MODEL_OPENINGS, ModelProfile
from metareason.runtime.models.weights import find_weights

_SMALL = {"temperature": 0.7, "max_tokens": 512}
_HOSTED = {"temperature": 0.7, "max_tokens": 4096}
# These think at length before they reply, and several refuse any temperature but their own.
_REASONING = {"temperature": None, "max_tokens": 16000}
_REASONING_NAMES = re.compile(r"(?i)(^|/)(o[1345]\b|gpt-5(?![.\d]*-chat))|reasoner|thinking|\br1\b|qwq")
# Plain chat with a user's own server. DSPy sends `openai/` to /v1/responses, which few servers have, and for
# `hosted_vllm/` it downloads a price list and searches all of it after every call. `api_base` replaces this address.
_SERVER = lm15.ProviderDefinition.chat(
    lm15.AccessPolicy(
        provider="server",
        supports=lm15.EndpointSupport(complete=True, stream=True),
        auth_modes=("bearer",),
        base_url="http://server.invalid/v1",
    ),
    compat=lm15.OpenAIChatCompat.preset("vllm"),
)


def lm(name: str = "local", *, api_base: str | None = None, api_key: str | None = None, **settings: Any) -> dspy.LM:
    """A `dspy.LM` with sampling settings that suit its kind.

    Args:
        name: `local`, `local/granite-4.2-3b`, `local/smollm2-135m` (also `-360m` and `-1.7b`) or a GGUF file, which
            run in this process; any LiteLLM name; or, with `api_base`, the name that the server knows. The prefix
            `llama.cpp/` says that the server is llama.cpp, which can then be given grammars.
        api_base: The address of an OpenAI-compatible chat server, such as `http://localhost:11434/v1`.
        api_key: Its key. The default is `METAREASON_API_KEY`, or for a hosted model its provider's usual variable.
        **settings: Anything that `dspy.LM` takes, such as `temperature`, `max_tokens` or `cache`. None is the default.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    _check(name, api_base, settings)
    model = _build(name, api_base, api_key, settings)
    if "temperature" not in settings:
        vars(model)["default_temperature"] = model.kwargs.get("temperature")
    return model


def temperature_is_ours(model: dspy.BaseLM) -> bool:
    """Whether the model's temperature is still the default of `lm`, so that a method may use its own instead."""
    ours = getattr(model, "default_temperature", None)
    return ours is not None and ours == model.kwargs.get("temperature")


def _build(name: str, api_base: str | None, api_key: str | None, settings: dict[str, Any]) -> dspy.LM:
    defaults: dict[str, Any] = _REASONING if _REASONING_NAMES.search(name) else _HOSTED
    if api_base:
        # A provider's key goes to another address only if the name asks for that provider.
        provider_key = os.environ.get("OPENAI_API_KEY") if name.startswith("openai/") else None
        key = (api_key or os.environ.get("METAREASON_API_KEY") or provider_key or "").strip() or "none"
        if not (key.isascii() and key.isprintable()):  # An HTTP client would refuse it, and quote it.
            raise InputError("The key holds a line break or a character that is not ASCII.")
        if name.startswith("llama.cpp/"):
            return _llama(name, LlamaEngine(Remote(api_base, key), api_base), settings)
        lm15.register_provider(_SERVER)
        name = f"{_SERVER.id}/" + re.sub(r"^(openai|hosted_vllm)/", "", name)
        # Such servers often have a context of 4,096 tokens, and some refuse a limit that does not fit in it.
        defaults = defaults if defaults is _REASONING else {**defaults, "max_tokens": 1024}
        settings = {"api_base": api_base, "api_key": key, **settings}
    elif is_local(name):
        weights = find_weights(name)
        return _llama(f"local/{weights.stem}", LlamaEngine(Embedded(weights), str(weights.stat().st_size)), settings)
    elif api_key:
        settings["api_key"] = api_key
    try:
        return dspy.LM(name, **{**defaults, **settings})
    except (ValueError, dspy.LMConfigurationError) as error:
        raise InputError(f"The model {name} cannot be set up: {error}") from None


def is_local(name: str) -> bool:
    """Whether the name means weights that run in this process."""
    return name == "local" or name.startswith("local/") or name.lower().endswith(".gguf")


def _llama(name: str, engine: LlamaEngine, settings: dict[str, Any]) -> dspy.LM:
    model = dspy.LM(name, engine=engine, async_engine=AsyncLlamaEngine(engine), **{**_SMALL, **settings})
    vars(model)["profile"] = ModelProfile(grammar=True, prefill=True, openings=SMALL_MODEL_OPENINGS)
    return model


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check(name: str, api_base: str | None, settings: dict[str, Any]) -> None:
    if not name.strip():
        raise InputError("The model's name is empty.")
    if api_base and not _is_address(api_base):
        raise InputError("The server's address must look like http://localhost:11434/v1.")
    if api_base and name == "local":
        raise InputError("With a server's address, also name the model that the server knows (--model NAME).")
    if name.startswith("llama.cpp/") and not api_base:
        raise InputError(f"{name} needs the address of its server (--api-base URL).")
    if not 0 <= settings.get("temperature", 0) < math.inf:
        raise InputError(f"The temperature must be 0 or more, not {settings['temperature']}.")
    if settings.get("max_tokens", 1) < 1:
        raise InputError(f"The limit on a reply must be at least 1 token, not {settings['max_tokens']}.")
