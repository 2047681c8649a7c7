"""The settings of one request: the user's, the method's and the budget's, in the spelling that the model takes."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.budget import tokens_left
from metareason.runtime.dspy_compat import route, thinking_added_to_limit
from metareason.runtime.models.chat import server_of
from metareason.runtime.models.profile import ModelProfile, declared_profile
from metareason.runtime.models.replies import estimate_tokens, prompt_text
from metareason.runtime.scope import scope

_SHORTEST_REPLY = 16  # OpenAI refuses a lower limit.
_LEAST_THINKING_BUDGET = 1024  # Anthropic refuses a lower one.
_THINKING_SPELLINGS = {"chat_template_kwargs", "reasoning_effort"}
_SHORT_NAME, _OLD_LIMIT_NAME = "the name without its prefix", "the spelling max_tokens"
# How a refusal, which starts with its status, names each setting that can be left out. The first that matches goes.
_REFUSALS = {
    _SHORT_NAME: r"^404",
    _OLD_LIMIT_NAME: r"^(?=.*max_completion_tokens).*(unsupported|not supported|instead)",
    "chat_template_kwargs": r"chat_template_kwargs",
    "reasoning_effort": r"reasoning_effort|think value",
    "top_k": r"top_?k",
    "top_p": r"top_?p",
    "temperature": r"temperature",
    "seed": r"seed",
    "logprobs": r"logprobs",
    "response_format": r"response_?(format|mime)|output_(config\.)?format|text\.format|schema",
    "reasoning": r"reasoning|think|effort",
    "limit": r"^413|^(?!.*budget_tokens).*(max_?\w*tokens|in the completion|output tokens)",
}


@dataclass(frozen=True)
class Preferences:
    """What a role would like of one call. The user's settings and the model's profile come first.

    Attributes:
        temperature: What its method would sample at.
        reply_tokens: How long a reply it needs at most, thinking aside.
    """

    temperature: float | None = None
    reply_tokens: int | None = None


@dataclass(frozen=True)
class Fitted:
    """A request as it is sent.

    Attributes:
        request: With its final settings.
        optional: The settings and spellings that the user did not ask for, and that go if the model refuses them.
        limit: The most tokens that the reply may have, thinking included.
        limited_by: `role` or `budget`, if one of them set that limit.
    """

    request: lm15.Request
    optional: set[str]
    limit: int | None
    limited_by: str | None

    @property
    def greedy(self) -> bool:
        return self.request.config.temperature == 0


def fit(
    request: lm15.Request, lm: dspy.BaseLM, profile: ModelProfile, preferences: Preferences, refused: set[str]
) -> Fitted:
    """Add to a request what its method and its budget need, except the settings that the model has refused."""
    ours = _our_settings(request.config, lm, profile, preferences)
    ours = {name: None if name in refused else value for name, value in ours.items()}
    optional = {name for name, value in ours.items() if value is not None}
    is_default = request.config.max_tokens == profile.sampling.get("max_tokens")
    request = _configured(request, **ours)

    limit, limited_by = request.config.max_tokens, None
    if "limit" not in refused:
        short = preferences.reply_tokens and max(preferences.reply_tokens, _SHORTEST_REPLY)
        if short and is_default and not profile.thinks and short < (limit or math.inf):
            limit, limited_by = short, "role"
        room = max(tokens_left() - estimate_tokens(prompt_text(request)), _SHORTEST_REPLY)
        if room < (limit or profile.longest_reply or profile.context or math.inf):
            limit, limited_by = int(room), "budget"
    if limited_by:
        optional.add("limit")

    request = _with_thinking_spelled(_configured(request, max_tokens=limit), lm, profile)
    if server := server_of(lm):
        request, spellings = _spelled_for_server(request, server.names, refused)
        optional |= spellings
    return Fitted(request, optional, limit, limited_by)


def refused_setting(error: dspy.LMError, said: str, fitted: Fitted) -> str | None:
    """The optional setting that an error names as its cause, if any."""
    if isinstance(error, dspy.LMInvalidRequestError | dspy.LMUnsupportedFeatureError | dspy.LMBillingError):
        for name, pattern in _REFUSALS.items():
            if name in fitted.optional and re.search(pattern, f"{error.status} {said[:1000]}", re.IGNORECASE):
                return name
    return None


def _our_settings(
    config: lm15.Config, lm: dspy.BaseLM, profile: ModelProfile, preferences: Preferences
) -> dict[str, Any]:
    """The settings that are our choice and not the user's. None takes a setting out of the request."""
    ours = {name: value for name, value in profile.sampling.items() if getattr(config, name) == value}
    if profile.thinks:
        if not declared_profile(lm).thinks:  # They were chosen for a model that does not think.
            ours = dict.fromkeys(ours)
        user_set_effort = config.reasoning or re.search("thinking|reasoning", str(config.extensions or ""))
        if profile.levels and scope().preferred_thinking and not user_set_effort:
            ours["reasoning"] = lm15.Reasoning(effort=scope().preferred_thinking)
    else:
        is_free = config.temperature == profile.sampling.get("temperature")
        if preferences.temperature is not None and is_free and profile.method_temperature:
            ours["temperature"] = preferences.temperature
        if profile.logprobs and config.logprobs is None and lm.kwargs.get("logprobs") is None:
            ours["logprobs"] = 0
    if config.reasoning and config.reasoning.is_off:  # A model that cannot think may refuse to be told not to.
        ours["reasoning"] = config.reasoning
    for name in ("seed", "response_format"):
        if lm.kwargs.get(name) is None and getattr(config, name) is not None:
            ours[name] = getattr(config, name)
    return ours


def _with_thinking_spelled(request: lm15.Request, lm: dspy.BaseLM, profile: ModelProfile) -> lm15.Request:
    """The request with its effort in a form that the provider takes, and with its thinking inside its limit."""
    config = request.config
    if config.reasoning is None:
        return request
    if config.reasoning.is_off:
        extensions = {**profile.thinking_off_options, **(config.extensions or {})}
        return _configured(request, reasoning=profile.least_thinking, extensions=extensions or None)
    asked_for_summary = "summary" in str(lm.kwargs.get("reasoning"))
    if (route(lm)[0] or "").startswith(("openai", "azure")) and not asked_for_summary:
        # DSPy asks for a summary, which OpenAI refuses to an organization that it has not verified.
        return _configured(request, reasoning=replace(config.reasoning, summary=None))
    if config.max_tokens and (budget := thinking_added_to_limit(lm, request)):
        if config.max_tokens <= _LEAST_THINKING_BUDGET:
            return _configured(request, reasoning=None)
        budget = max(min(budget, config.max_tokens * 3 // 4), _LEAST_THINKING_BUDGET)
        reasoning = replace(config.reasoning, thinking_budget=budget)
        return _configured(request, reasoning=reasoning, max_tokens=config.max_tokens - budget)
    return request


def _spelled_for_server(
    request: lm15.Request, names: tuple[str, ...], refused: set[str]
) -> tuple[lm15.Request, set[str]]:
    """The request in the spellings that a server has not refused, and those of them that have an alternative."""
    config = request.config
    extra_body = (config.extensions or {}).get("extra_body") or {}
    changes: dict[str, Any] = {}
    optional = set()
    if config.max_tokens:
        optional.add(_OLD_LIMIT_NAME)
        if _OLD_LIMIT_NAME in refused:
            changes |= {"max_tokens": None, "max_completion_tokens": config.max_tokens}
    if len(names) > 1:
        optional.add(_SHORT_NAME)
        if _SHORT_NAME in refused:
            changes["extra_body"] = {**extra_body, "model": names[-1]}
    if config.reasoning:
        # The effort is sent in two spellings. One may go, but the user's choice must still reach the server.
        changes |= dict.fromkeys(_THINKING_SPELLINGS & refused)
        if not _THINKING_SPELLINGS & refused or config.reasoning.is_off:
            optional |= _THINKING_SPELLINGS - set(extra_body)
    return _configured(request, extensions={**(config.extensions or {}), **changes} or None), optional - refused


def _configured(request: lm15.Request, **settings: Any) -> lm15.Request:
    changed = {name: value for name, value in settings.items() if getattr(request.config, name) != value}
    return replace(request, config=replace(request.config, **changed)) if changed else request
