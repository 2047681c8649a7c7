"""A model on the user's own server.

It is a plain `dspy.LM`, so that DSPy can copy, save and stream it. Our programs send to it through our own engine.
"""

import os
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.dspy_compat import CLIENT_KEYS
from metareason.runtime.errors import InputError
from metareason.runtime.models.chat import ChatEngine
from metareason.runtime.models.remote import Remote

# DSPy sends `openai/` to /v1/responses, which few servers have, and for `hosted_vllm/` it downloads a price list and
# searches all of it after every call. `api_base` replaces this address.
PROVIDER = lm15.ProviderDefinition.chat(
    lm15.AccessPolicy(
        provider="server",
        supports=lm15.EndpointSupport(complete=True, stream=True),
        auth_modes=("bearer",),
        base_url="http://server.invalid/v1",
    ),
    compat=lm15.OpenAIChatCompat.preset("vllm"),
)
_AS_HEADERS = {"organization": "OpenAI-Organization", "project": "OpenAI-Project"}
_LEFT_TO_DSPY = CLIENT_KEYS - {"api_base", "api_key", "timeout", "headers", "extra_headers", *_AS_HEADERS}


def is_served(lm: dspy.BaseLM) -> bool:
    """Whether the model is on the user's own server."""
    return lm.model.startswith(("server/", "llama.cpp/"))


def remote_of(lm: dspy.BaseLM) -> Remote | None:
    """Our client for the model's server, as its settings now stand. None if it has none, or needs DSPy's."""
    if isinstance(lm.engine, ChatEngine):
        return lm.engine.send if isinstance(lm.engine.send, Remote) else None
    settings, name = lm.kwargs, lm.model.removeprefix("server/")
    plain_chat = type(lm) is dspy.LM and lm.engine == "auto" and lm.model_type in ("auto", "chat")
    if not (plain_chat and name != lm.model and settings.get("api_base")):
        return None
    if callable(settings.get("api_key")) or any(settings.get(key) for key in _LEFT_TO_DSPY):
        return None
    # Copies share this list, in which the client keeps first the name that the server knows.
    names = getattr(lm, "server_names", {}).get(name, [name])
    return Remote(settings["api_base"], server_key(settings.get("api_key")), names, headers_in(settings))


def engine_of(lm: dspy.BaseLM, timeout: float | None = None) -> ChatEngine | None:
    """Our engine for a request that is sent now. None if DSPy's client is to send it, as it does to stream."""
    if isinstance(lm.engine, ChatEngine):
        return lm.engine
    remote = None if dspy.settings.send_stream else remote_of(lm)
    return ChatEngine(remote, remote.identity, timeout) if remote else None


def server_key(given: str | None, fallback: str | None = None) -> str:
    """The key to send to a server."""
    key = (given or os.environ.get("METAREASON_API_KEY") or fallback or "").strip() or "none"
    if not (key.isascii() and key.isprintable()):  # An HTTP client would refuse it, and quote it.
        raise InputError("The key holds a line break or a character that is not ASCII.")
    return key


def headers_in(settings: dict[str, Any]) -> dict[str, str]:
    """The headers that a model's settings add to each request."""
    named = {header: settings[key] for key, header in _AS_HEADERS.items() if settings.get(key)}
    return {**named, **(settings.get("headers") or {}), **(settings.get("extra_headers") or {})}
