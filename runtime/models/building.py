"""Building a model from its name."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy import lm15

from metareason.runtime.dspy_compat import build_request
from metareason.runtime.errors import InputError
from metareason.runtime.models.chat import AsyncChatEngine, ChatEngine
from metareason.runtime.models.local import is_local, open_local
from metareason.runtime.models.profile import (
    SMALL_MODEL_OPENINGS,
    ModelProfile,
    declared_profile,
    hosted_profile,
    local_profile,
    server_profile,
    with_users_thinking,
)
from metareason.runtime.models.remote import Remote
from metareason.runtime.models.server import PROVIDER, headers_in, server_key

__all__ = ["is_local", "lm", "temperature_is_ours", "with_sampling"]

LEVELS = ("off", "low", "medium", "high")
_SWITCHES = ("grammar", "prefill", "structured_output", "thinks")
# DSPy would refuse these as another provider's spelling.
_SERVER_OPTIONS = ("chat_template_kwargs", "enable_thinking", "reasoning_format")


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
        api_key: Its key. The default is `METAREASON_API_KEY`, or for a hosted model its provider's usual variable.
        thinking: `off`, `low`, `medium` or `high`. The default is the model's own, and `off` for `local`.
        timeout: The seconds that one request may take. The default is an hour, and no limit in this process.
        price: Dollars for a million prompt tokens and for a million completion tokens.
        **settings: Anything that `dspy.LM` takes, such as `temperature`, `max_tokens` or `cache`; None is the default.
            `grammar`, `prefill`, `structured_output` and `thinks` are True or False, and overrule the model's profile.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(thinking, Mapping):  # A provider's own object, such as Anthropic's.
        settings["thinking"], thinking = thinking, None
    if timeout is not None and not isinstance(timeout, int | float) and hasattr(timeout, "read"):
        timeout = timeout.read  # An `httpx.Timeout`, which `dspy.LM` takes.
    _check(name, api_base, settings)
    _check_choices(thinking, timeout, price)
    if thinking:
        settings["reasoning_effort"] = "none" if thinking == "off" else thinking
    chosen = _chosen(settings, timeout, price)
    if api_base:
        return _on_server(name, api_base, api_key, settings, chosen)
    if is_local(name):
        name, profile, engine = _in_process(name, chosen)
        return _build(name, profile, chosen, settings, engine)
    return _build(name, hosted_profile(name), chosen, settings | ({"api_key": api_key} if api_key else {}))


def temperature_is_ours(model: dspy.BaseLM) -> bool:
    """Whether the model's temperature is still the default of `lm`, so that a method may use its own instead."""
    profile = declared_profile(model)
    ours = profile.sampling.get("temperature")
    return profile.method_temperature and ours is not None and ours == model.kwargs.get("temperature")


def with_sampling(model: dspy.BaseLM, sampling: Mapping[str, float]) -> dspy.BaseLM:
    """A copy with a paper's sampling in place of our defaults. Like them, it yields to the user and to the model."""
    profile = declared_profile(model)
    if profile.thinks or not temperature_is_ours(model):
        return model
    ours = {name: value for name, value in sampling.items() if model.kwargs.get(name) == profile.sampling.get(name)}
    copy = model.copy(**ours)
    vars(copy)["profile"] = replace(profile, sampling={**profile.sampling, **ours}, method_temperature=False)
    return copy


def _on_server(
    name: str, api_base: str, api_key: str | None, settings: dict[str, Any], chosen: dict[str, Any]
) -> dspy.LM:
    # A provider's key goes to another address only if the name asks for that provider.
    key = server_key(api_key, os.environ.get("OPENAI_API_KEY") if name.startswith("openai/") else None)
    bare = re.sub(r"^(openai|hosted_vllm|llama\.cpp)/", "", name)
    if name.startswith("llama.cpp/"):
        profile, remote = server_profile(name), Remote(api_base, key, [bare], headers_in(settings))
        engine = ChatEngine(remote, remote.identity, chosen.get("timeout", profile.timeout))
        rest = {option: value for option, value in settings.items() if option not in ("headers", "extra_headers")}
        return _build(name, profile, chosen, rest, engine)
    lm15.register_provider(PROVIDER)
    shown, client = f"server/{bare}", {"api_base": api_base, "api_key": key}
    model = _build(shown, server_profile(shown), chosen, client | _with_extra_body(settings))
    if name.startswith("openai/"):  # `openai/gpt-oss-20b` is a whole name.
        vars(model)["server_names"] = {bare: [bare, name]}
    return model


def _in_process(name: str, chosen: Mapping[str, Any]) -> tuple[str, ModelProfile, ChatEngine]:
    local = open_local(name)
    if chosen.get("grammar") and not local.grammar:
        raise InputError(f"The engine of {local.name} takes no grammar.")
    profile = local_profile(local)
    thinks = chosen.get("thinks", profile.thinks)
    return local.name, profile, ChatEngine(local.send, local.identity, chosen.get("timeout"), thinks)


def _chosen(settings: dict[str, Any], timeout: float | None, price: Sequence[float] | None) -> dict[str, Any]:
    """The user's choices that belong to the profile, taken out of the settings."""
    chosen = {name: settings.pop(name) for name in _SWITCHES if name in settings}
    for name, value in chosen.items():
        if not isinstance(value, bool):
            raise InputError(f"The model option {name} is true or false, not {value!r}.")
    if chosen.get("grammar"):  # A grammar's frame starts with the words that we write.
        chosen = {"prefill": True, "openings": SMALL_MODEL_OPENINGS, **chosen}
    chosen |= {"learns": False} if "thinks" in chosen else {}
    chosen |= {"timeout": timeout} if timeout else {}
    return chosen | ({"price": tuple(price)} if price else {})


def _with_choices(profile: ModelProfile, chosen: dict[str, Any], settings: Mapping[str, Any]) -> ModelProfile:
    profile = with_users_thinking(replace(profile, chosen=chosen), settings).settled()
    if profile.thinks and (chosen.get("grammar") or chosen.get("prefill")):
        raise InputError("A grammar or a prefill would keep the model from thinking. Add --thinking off.")
    given = {*settings, *(["max_tokens"] if "max_completion_tokens" in settings else [])}
    defaults = profile.thinking_sampling if profile.thinks else profile.sampling
    return replace(profile, sampling={name: value for name, value in defaults.items() if name not in given})


def _with_extra_body(settings: dict[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in settings.items() if key in _SERVER_OPTIONS}
    rest = {key: value for key, value in settings.items() if key not in options}
    return rest | ({"extra_body": {**settings.get("extra_body", {}), **options}} if options else {})


def _build(
    name: str, profile: ModelProfile, chosen: dict[str, Any], settings: dict[str, Any], engine: ChatEngine | None = None
) -> dspy.LM:
    profile = _with_choices(profile, chosen, settings)
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    if engine:
        settings = _with_extra_body(settings) | {"engine": engine, "async_engine": AsyncChatEngine(engine)}
    elif "timeout" in chosen:
        settings["timeout"] = chosen["timeout"]
    try:
        model = dspy.LM(name, **{**profile.sampling, **settings})
        build_request(model, "Its settings are checked here.")
    except (TypeError, ValueError, dspy.LMError) as error:
        raise InputError(f"The model {name} cannot be set up: {error}") from None
    vars(model).update(profile=profile, lessons={})
    return model


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _check(name: str, api_base: str | None, settings: dict[str, Any]) -> None:
    if not name.strip():
        raise InputError("The model's name is empty.")
    if api_base and not _is_address(api_base):
        raise InputError("The server's address must look like http://localhost:11434/v1.")
    if api_base and name == "local":
        raise InputError("With a server's address, also name the model that the server knows (--model NAME).")
    if name.startswith("llama.cpp/") and not api_base:
        raise InputError(f"{name} needs the address of its server (--api-base URL).")
    if not _is_amount(settings.get("temperature", 0)):
        raise InputError(f"The temperature must be 0 or more, not {settings['temperature']}.")
    if not _is_amount(limit := settings.get("max_tokens", 1)) or limit < 1:
        raise InputError(f"The limit on a reply must be at least 1 token, not {limit}.")
    for option in ("headers", "extra_headers", "extra_body", "chat_template_kwargs"):
        if not isinstance(settings.get(option, {}), Mapping):
            raise InputError(f'The model option {option} must be an object, such as {{"name": "value"}}.')


def _check_choices(thinking: str | None, timeout: float | None, price: Sequence[float] | None) -> None:
    if thinking is not None and thinking not in LEVELS:
        raise InputError(f"Thinking is one of {', '.join(LEVELS)}, not {thinking!r}.")
    if timeout is not None and not (_is_amount(timeout) and timeout > 0):
        raise InputError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
    if price is not None and not (isinstance(price, list | tuple) and len(price) == 2 and all(map(_is_amount, price))):
        raise InputError(f"A price is two amounts, for a million prompt and completion tokens, not {price!r}.")
