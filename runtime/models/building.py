"""Building a model from its name."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import dspy

from metareason.runtime.dspy_compat import CLIENT_KEYS, build_request, is_openai_reasoning_model
from metareason.runtime.errors import InputError
from metareason.runtime.models.chat import ChatEngine
from metareason.runtime.models.local import is_local, open_local
from metareason.runtime.models.model import LM, server_names
from metareason.runtime.models.profile import (
    SMALL_MODEL_OPENINGS,
    ModelProfile,
    declared_profile,
    hosted_profile,
    local_profile,
    server_profile,
)
from metareason.runtime.models.server import Server, key_for, same_server

LEVELS = ("off", "low", "medium", "high")
_SWITCHES = ("grammar", "prefill", "structured_output", "thinks")
# DSPy would refuse these as another provider's spelling.
_SERVER_OPTIONS = ("chat_template_kwargs", "enable_thinking", "reasoning_format")
# The LiteLLM prefixes that mean a server of the user's own: how its variables begin, and its usual address.
_OWN_SERVERS = {
    "ollama": ("OLLAMA", "http://localhost:11434"),
    "ollama_chat": ("OLLAMA", "http://localhost:11434"),
    "litellm_proxy": ("LITELLM_PROXY", ""),
    "llama.cpp": ("LLAMA_CPP", ""),
}


def lm(
    name: str = "local",
    *,
    api_base: str | None = None,
    api_key: str | None = None,
    thinking: str | None = None,
    timeout: float | None = None,
    price: Sequence[float] | None = None,
    **settings: Any,
) -> dspy.LM:
    """A `dspy.LM` with the settings that suit it.

    Args:
        name: `local`, `local/NAME`, a GGUF file or an OpenVINO folder, which run in this process; any LiteLLM name;
            or, with `api_base`, the name that the server knows. The prefix `llama.cpp/` says that the server is
            llama.cpp, which can give a very small model grammars.
        api_base: The address of an OpenAI-compatible chat server, such as `http://localhost:11434/v1`.
        api_key: Its key. The default is the server's own variable, such as `METAREASON_API_KEY_LOCALHOST_4000`, and
            then `METAREASON_API_KEY`. A hosted model reads its provider's usual variable.
        thinking: `off`, `low`, `medium` or `high`. The default is the model's own, and `off` for `local`.
        timeout: The seconds that one request may take. The default is an hour, and no limit in this process.
        price: Dollars for a million prompt tokens and for a million completion tokens.
        **settings: Anything that `dspy.LM` takes, such as `temperature`, `max_tokens` or `cache`; None is the default.
            `grammar`, `prefill`, `structured_output` and `thinks` are True or False, and overrule the model's profile.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    api_base = settings.pop("base_url", api_base)
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    if isinstance(thinking, Mapping):  # A provider's own object, such as Anthropic's.
        settings["thinking"], thinking = thinking, None
    timeout = getattr(timeout, "read", timeout)  # `dspy.LM` takes an `httpx.Timeout`.
    _check(name, settings, thinking, timeout, price)
    if thinking:
        settings["reasoning_effort"] = "none" if thinking == "off" else thinking
    chosen = _take_choices(settings, timeout, price)
    if api_base or name.startswith(tuple(f"{prefix}/" for prefix in _OWN_SERVERS)):
        return _on_server(name, api_base, api_key, settings, chosen)
    if is_local(name):
        return _in_process(name, settings, chosen)
    return _hosted(name, settings | ({"api_key": api_key} if api_key else {}), chosen)


def temperature_is_ours(model: dspy.BaseLM) -> bool:
    """Whether the user has left the model's temperature unset, so that a method may use its own."""
    profile = declared_profile(model)
    ours = profile.sampling.get("temperature")
    return profile.method_temperature and ours == model.kwargs.get("temperature") and bool(ours or not profile.thinks)


def with_sampling(model: dspy.BaseLM, sampling: Mapping[str, float]) -> dspy.BaseLM:
    """A copy with a paper's sampling wherever the user has set none. A model that thinks keeps its own."""
    profile = declared_profile(model)
    if profile.thinks or not temperature_is_ours(model):
        return model
    ours = {name: value for name, value in sampling.items() if model.kwargs.get(name) == profile.sampling.get(name)}
    changed = replace(model.profile, sampling={**profile.sampling, **ours}, method_temperature=False)
    return model.copy(profile=changed, **ours)


def _hosted(name: str, settings: dict[str, Any], chosen: dict[str, Any]) -> LM:
    # DSPy and LiteLLM would download a table of prices at the first call. This is their switch for the installed one.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    profile = replace(hosted_profile(name), chosen=chosen)
    has_temperature = settings.get("temperature", 1) != 1
    if has_temperature and is_openai_reasoning_model(name) and profile.with_settings(settings).thinks:
        raise InputError(f"{name} takes no temperature while it thinks. Leave --temperature out.")
    return _build(name, profile, settings)


def _on_server(name: str, address: str | None, key: str | None, settings: dict[str, Any], chosen: dict[str, Any]) -> LM:
    prefix, names = name.partition("/")[0], server_names(name)
    key_variable = "METAREASON_API_KEY"
    if not address:
        variables, usual_address = _OWN_SERVERS[prefix]
        address, key_variable = os.environ.get(f"{variables}_API_BASE") or usual_address, f"{variables}_API_KEY"
    elif same_server(address, "https://api.openai.com") and "OPENAI_API_KEY" in os.environ:
        key_variable = "OPENAI_API_KEY"
    _check_address(name, address)
    key = key or key_for(address, key_variable)
    if settings.get("model_type", "chat") not in ("auto", "chat"):  # Only DSPy's client speaks the other protocols.
        return _hosted(f"openai/{names[0]}", settings | {"api_base": address, "api_key": key}, chosen)
    client = {option: settings.pop(option) for option in CLIENT_KEYS.intersection(settings)}
    engine = ChatEngine(Server(address, names, client | {"api_key": key}))
    shown = name if prefix in _OWN_SERVERS else f"server/{names[0]}"
    return _build(shown, replace(server_profile(shown), chosen=chosen), _with_extra_body(settings) | {"engine": engine})


def _in_process(name: str, settings: dict[str, Any], chosen: dict[str, Any]) -> LM:
    local = open_local(name)
    if chosen.get("grammar") and not local.grammar:
        raise InputError(f"The engine of {local.name} takes no grammar.")
    profile = local_profile(local, settings, chosen)
    engine = ChatEngine(local.send, local.identity, thinking=chosen.get("thinks", profile.thinks))
    return _build(local.name, profile, {**profile.sampling, **_with_extra_body(settings), "engine": engine})


def _build(name: str, profile: ModelProfile, settings: dict[str, Any]) -> LM:
    if profile.with_settings(settings).thinks and (profile.chosen.get("grammar") or profile.chosen.get("prefill")):
        raise InputError("A grammar or a prefill would keep the model from thinking. Add --thinking off.")
    try:
        model = LM(name, profile, **settings)
        build_request(model, "Its settings are checked here.")
    except (TypeError, ValueError, dspy.LMError) as error:
        raise InputError(f"The model {name} cannot be set up: {error}") from None
    return model


def _take_choices(settings: dict[str, Any], timeout: float | None, price: Sequence[float] | None) -> dict[str, Any]:
    """The user's choices that belong to the profile, which are taken out of the settings."""
    chosen = {name: settings.pop(name) for name in _SWITCHES if name in settings}
    for name, value in chosen.items():
        if not isinstance(value, bool):
            raise InputError(f"The model option {name} is true or false, not {value!r}.")
    if chosen.get("grammar"):  # A grammar's frame starts with the words that we write.
        chosen = {"prefill": True, "openings": SMALL_MODEL_OPENINGS, **chosen}
    chosen |= {"learns": False} if "thinks" in chosen else {}
    chosen |= {"timeout": timeout} if timeout else {}
    return chosen | ({"price": tuple(price)} if price else {})


def _with_extra_body(settings: dict[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in settings.items() if key in _SERVER_OPTIONS}
    rest = {key: value for key, value in settings.items() if key not in options}
    return rest | ({"extra_body": {**settings.get("extra_body", {}), **options}} if options else {})


def _check_address(name: str, address: str) -> None:
    if not address:
        raise InputError(f"{name} needs the address of its server (--api-base URL).")
    if name == "local":
        raise InputError("With a server's address, also name the model that the server knows (--model NAME).")
    try:
        parts = urlsplit(address)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError("The server's address must look like http://localhost:11434/v1.")


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _check(
    name: str, settings: dict[str, Any], thinking: str | None, timeout: float | None, price: Sequence[float] | None
) -> None:
    if not name.strip():
        raise InputError("The model's name is empty.")
    if not _is_amount(settings.get("temperature", 0)):
        raise InputError(f"The temperature must be 0 or more, not {settings['temperature']}.")
    if not _is_amount(limit := settings.get("max_tokens", 1)) or limit < 1:
        raise InputError(f"The limit on a reply must be at least 1 token, not {limit}.")
    for option in ("headers", "extra_headers", "extra_body", "chat_template_kwargs"):
        if not isinstance(settings.get(option, {}), Mapping):
            raise InputError(f'The model option {option} must be an object, such as {{"name": "value"}}.')
    if thinking is not None and thinking not in LEVELS:
        raise InputError(f"Thinking is one of {', '.join(LEVELS)}, not {thinking!r}.")
    if timeout is not None and not (_is_amount(timeout) and timeout > 0):
        raise InputError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    if price is not None and not (isinstance(price, list | tuple) and len(price) == 2 and all(map(_is_amount, price))):
        raise InputError(f"A price is two amounts, for a million prompt and completion tokens, not {price!r}.")
