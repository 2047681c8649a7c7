"""The settings of one request: ours beside the user's, and what to do when the model refuses one."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.budget import tokens_left
from metareason.runtime.errors import ModelError
from metareason.runtime.models.lessons import learn, lessons_of
from metareason.runtime.models.profile import ModelProfile
from metareason.runtime.models.replies import CHARACTERS_A_TOKEN
from metareason.runtime.models.server import engine_of
from metareason.runtime.scope import scope

_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens")
_SHORTEST_REPLY = 16  # OpenAI refuses a lower limit.
# How a refusal names each setting. Of two that do not go together, the earlier is given up.
_NAMED = {
    "top_k": r"top_?k",
    "top_p": r"top_?p",
    "temperature": r"temperature",
    "logprobs": r"logprobs",
    "response_format": r"response_?(format|schema|mime)|json_schema|output_(config\.)?format|text\.format|schema",
    "reasoning": r"reasoning|think|effort",
}
_LIMIT = re.compile(r"(?i)max_?(completion_?|output_?|new_)?tokens")
# The last two are Anthropic's words and TGI's.
_CONTEXT = re.compile(
    r"(?i)(?:context (?:length|size|window)|max_model_len|\d \+ \d+ >|\+ `max_new_tokens` must be)\D{0,20}(\d+)"
)
_PROMPT = re.compile(r"(?i)input|prompt|messages")
_NO_LEVELS = re.compile(r"think value .* not supported")  # Ollama's.


@dataclass(frozen=True)
class Wishes:
    """What a role would like of one call. The user's settings and the model's profile come first.

    Attributes:
        temperature: What its method would sample at.
        reply_tokens: How long a reply it needs at most, thinking aside.
        reminder: Words to end the prompt with, such as what was wrong with the last reply.
    """

    temperature: float | None = None
    reply_tokens: int | None = None
    reminder: str = ""


@dataclass(frozen=True)
class Fitted:
    """A request as it is sent.

    Attributes:
        request: With its final settings.
        ours: Which of them we chose, and so may give up.
        limited_by: `role` or `budget`, if one of them set the limit on the reply.
    """

    request: lm15.Request
    ours: frozenset[str]
    limited_by: str | None

    def without_limit(self) -> "Fitted":
        """The same with the length of the reply left to the server."""
        request = _configured(self.request, max_tokens=None)
        return Fitted(request, self.ours - {"max_tokens"}, None)


def fit(request: lm15.Request, lm: dspy.BaseLM, profile: ModelProfile, wishes: Wishes) -> Fitted:
    """Give a request the settings that suit the model, wherever the user has left them to us."""
    config, lessons = request.config, lessons_of(lm)
    free = [name for name in _SAMPLING if getattr(config, name) in (None, profile.sampling.get(name))]
    defaults = profile.thinking_sampling if profile.thinks else {name: getattr(config, name) for name in free}
    ours: dict[str, Any] = {name: defaults.get(name) for name in free}
    limited_by = None
    if not profile.thinks:
        if wishes.temperature is not None and ours.get("temperature") is not None and profile.method_temperature:
            ours["temperature"] = wishes.temperature
        if wishes.reply_tokens and "max_tokens" in ours:
            short = max(wishes.reply_tokens, _SHORTEST_REPLY)
            if short < (ours["max_tokens"] or math.inf):
                ours["max_tokens"], limited_by = short, "role"
        if profile.logprobs and config.logprobs is None and lm.kwargs.get("logprobs") is None:
            ours["logprobs"] = 0
    elif profile.levels and (effort := scope().preferred_thinking) and not _user_set_thinking(config):
        ours["reasoning"] = lm15.Reasoning(effort=effort)
    if config.response_format and not lm.kwargs.get("response_format"):
        ours["response_format"] = config.response_format
    ours = {name: None if name in lessons.refused else value for name, value in ours.items()}

    prompt, limit = prompt_tokens(request), ours.get("max_tokens", config.max_tokens)
    if (room := max(tokens_left() - prompt, _SHORTEST_REPLY)) < (limit or profile.context or math.inf):
        limit, limited_by = int(room), "budget"
    if "max_tokens" in ours and limit:
        # With no limit, a server gives all the room that it has. Our count of the prompt is rough, hence twice.
        outgrows = lessons.server is not None and profile.context and limit + 2 * prompt > profile.context
        if (outgrows and not limited_by) or limit >= (lessons.too_long or math.inf):
            limit, limited_by = None, None
    request = _configured(request, **{**ours, "max_tokens": limit})
    chosen = frozenset(name for name in ours if getattr(request.config, name) is not None)
    return Fitted(request, chosen, limited_by)


def spelled(request: lm15.Request, lm: dspy.BaseLM) -> lm15.Request:
    """The request in the spelling that the user's own server takes."""
    refused, config = lessons_of(lm).refused if engine_of(lm) else (), request.config
    changes: dict[str, Any] = {name: None for name in ("chat_template_kwargs", "reasoning_effort") if name in refused}
    changes = changes if config.reasoning else {}
    if "max_tokens" in refused:
        changes |= {"max_tokens": None, "max_completion_tokens": config.max_tokens}
    return _configured(request, extensions={**(config.extensions or {}), **changes}) if changes else request


def after_refusal(said: str, fitted: Fitted, sent: lm15.Request, lm: dspy.BaseLM) -> Fitted | None:
    """Learn from a refusal, and return the request to try next. None if no choice of ours was the cause."""
    config, respelled = sent.config, sent.config.extensions or {}
    if engine_of(lm):
        renamed = "max_completion_tokens" in said and re.search(r"(?i)unsupported|not supported|instead", said)
        if renamed and config.max_tokens and "max_tokens" not in respelled:
            learn(lm, "wants max_completion_tokens, so max_tokens is sent under that name.", refused="max_tokens")
            return fitted
        # Thinking is asked for in two spellings. One may go, but the user's choice must still reach the server.
        spellings = ("chat_template_kwargs", "reasoning_effort")
        named = next((name for name in spellings if name in said), None)
        own = "chat_template_kwargs" in (respelled.get("extra_body") or {}) and named == "chat_template_kwargs"
        if named and config.reasoning and not own and not any(name in respelled for name in spellings):
            learn(lm, f"refuses {named}, so thinking is set in the other spelling alone.", refused=named)
            return fitted
        level = config.reasoning and not config.reasoning.is_off and "reasoning_effort" not in respelled
        if level and _NO_LEVELS.search(said):
            learn(lm, "has no levels of thinking, so its thinking is simply on.", refused="reasoning_effort")
            return fitted
    for name, pattern in _NAMED.items():
        if name in fitted.ours and re.search(pattern, said, re.IGNORECASE):
            learn(lm, f"refuses our {name} setting, so it is left out.", refused=name)
            return Fitted(_configured(fitted.request, **{name: None}), fitted.ours - {name}, fitted.limited_by)
    quoted = re.search(rf"\b{config.max_tokens} (in the completion|output tokens|tokens for the completion)", said)
    if config.max_tokens and (quoted or _LIMIT.search(said)):
        return _after_refused_limit(said, fitted, config.max_tokens, lm)
    return None


def _after_refused_limit(said: str, fitted: Fitted, limit: int, lm: dspy.BaseLM) -> Fitted | None:
    context = _CONTEXT.search(said)
    for_any_prompt = int(context[1]) <= limit if context else not _PROMPT.search(said)
    if "max_tokens" not in fitted.ours:
        if context and for_any_prompt:
            raise ModelError(f"The context of {lm.model} has {context[1]} tokens, too few for --max-tokens {limit}.")
        return None
    if for_any_prompt and not fitted.limited_by:
        learn(lm, f"refuses a limit of {limit:,} tokens on a reply, so it is left to the server.", too_long=limit)
    return fitted.without_limit()


def prompt_text(request: lm15.Request) -> str:
    """All the text that a request shows the model."""
    return str(request.system or "") + "".join(message.text or "" for message in request.messages)


def prompt_tokens(request: lm15.Request) -> int:
    """A rough count of a request's tokens."""
    return len(prompt_text(request)) // CHARACTERS_A_TOKEN


def _user_set_thinking(config: lm15.Config) -> bool:
    return config.reasoning is not None or bool(re.search("thinking|reasoning", str(config.extensions or "")))


def _configured(request: lm15.Request, **settings: Any) -> lm15.Request:
    changed = {name: value for name, value in settings.items() if getattr(request.config, name) != value}
    return replace(request, config=replace(request.config, **changed)) if changed else request
