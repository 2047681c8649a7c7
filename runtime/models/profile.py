"""What a model needs. Signatures, programs and the adapter know no model: they ask its profile."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.dspy_compat import is_openai_reasoning_model, model_table
from metareason.runtime.models.chat import server_of
from metareason.runtime.models.description import THINKING_TEMPLATE, Description
from metareason.runtime.models.local import LocalModel
from metareason.runtime.scope import scope

# By the name of a reply's field. Left to itself, a very small model copies out the prompt or solves the whole problem.
SMALL_MODEL_OPENINGS = {"objective": "Find", "concepts": "Use", "sub_concepts": "First find", "alternatives": "To find"}
TIMEOUT = 3600.0

_THINKING_TOKENS = 32_768
# In this process, a model has no server to supply its makers' sampling. Those of open thinking models agree on this.
_OPEN_THINKING = {"temperature": 0.6, "top_p": 0.95}
_CONSTRAINED: dict[str, Any] = {"grammar": True, "prefill": True, "openings": SMALL_MODEL_OPENINGS}
_SMALL_PARAMETERS, _SMALL_BYTES = 2e9, 1.2e9  # About the same model, at four bits.
# Such a model loses the thread in a long prompt, and fills a long rewrite of an instruction with copies of it.
_FORGETFUL: dict[str, Any] = {"longest_cases": 7000, "longest_addition": 500, "choices_last": True}
_FORGETFUL_PARAMETERS, _FORGETFUL_BYTES = 7e9, 4e9
_OFF = lm15.Reasoning(effort="off")
_CONTEXT_SETTINGS = {
    "llamacpp": "llama.cpp's --ctx-size",
    "vllm": "vLLM's --max-model-len",
    "sglang": "SGLang's --context-length",
    "ollama": "--model-option num_ctx=N, up to the model's own {context:,} tokens",
}
_TABLE_FIELDS = (
    *("alias_of", "litellm_provider", "max_input_tokens", "max_output_tokens"),
    *("supports_reasoning", "supports_response_schema", "supports_sampling_params"),
    *("default_reasoning_effort", "thinking_on_by_default", "thinking_always_on"),
    *("supports_none_reasoning_effort", "supports_minimal_reasoning_effort", "reasoning_effort_levels"),
)


@dataclass(frozen=True)
class ModelProfile:
    """How a model is to be asked.

    Attributes:
        grammar: Whether a reply is held to its frame by a llama.cpp grammar, sent as the setting `grammar`.
        prefill: Whether the model goes on from a last message of the assistant, which we write for it.
        openings: The words that are written for it at the start of a field, under a grammar.
        structured_output: Whether the provider can hold a reply to a JSON schema.
        thinks: Whether it thinks before it replies. None if nothing says.
        thinks_if_asked: Whether it thinks only in a request that names an effort, as a method's may.
        learns: Whether a reply with thinking in it may overrule `thinks`.
        levels: Whether it may be told how hard to think.
        least_thinking: What is sent when thinking is turned off. None for a model that cannot think.
        thinking_off_options: What else is sent then, in the provider's own spelling.
        sampling: The settings that are our choice and not the user's: a paper's, or those of weights in this process.
        method_temperature: Whether a method's temperature may be sent where the user has set none.
        logprobs: Whether log-probabilities are cheap and safe to ask for.
        context: The tokens that a prompt and its reply may have together, if known.
        context_setting: The setting that raises the context, for messages.
        longest_reply: The highest limit on a reply that the provider takes, if known.
        longest_cases: The most characters of cases that it is shown when it rewrites an instruction, if it needs few.
        longest_addition: The most characters that it may then add to the instruction, if it must be held back.
        choices_last: Whether a typed output's choices must follow the input, where no prefix cache keeps them.
        price: Dollars for a million prompt and completion tokens. None is the list price, if there is one.
        timeout: The seconds that one request may take.
        chosen: The fields above that the user set, which nothing overrules.
    """

    grammar: bool = False
    prefill: bool = False
    openings: Mapping[str, str] = field(default_factory=dict)
    structured_output: bool = False
    thinks: bool | None = None
    thinks_if_asked: bool = False
    learns: bool = True
    levels: bool = False
    least_thinking: lm15.Reasoning | None = _OFF
    thinking_off_options: Mapping[str, Any] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)
    method_temperature: bool = True
    logprobs: bool = False
    context: int | None = None
    context_setting: str = ""
    longest_reply: int | None = None
    longest_cases: int | None = None
    longest_addition: int | None = None
    choices_last: bool = False
    price: tuple[float, float] | None = None
    timeout: float | None = TIMEOUT
    chosen: Mapping[str, Any] = field(default_factory=dict)

    def with_settings(self, settings: Mapping[str, Any]) -> "ModelProfile":
        """The profile once the user's settings and choices are applied. A grammar or a prefill would stop thinking."""
        asked, thinks = _thinking_asked_for(settings), self.thinks
        if asked is not None:
            thinks = asked or self.least_thinking not in (None, _OFF)
        elif self.thinks_if_asked and scope().preferred_thinking:
            thinks = True
        if asked is False and self.thinks is None:  # An unknown server may take no notice.
            thinks = None
        profile = replace(self, **{"thinks": thinks, **self.chosen})
        return replace(profile, grammar=False, prefill=False, openings={}) if profile.thinks else profile


def is_ours(lm: dspy.BaseLM) -> bool:
    """Whether `metareason.lm` built the model, which then has a profile of its own."""
    return isinstance(getattr(lm, "profile", None), ModelProfile)


def declared_profile(lm: dspy.BaseLM) -> ModelProfile:
    """What is known of a model without asking its server. Of a user's own `dspy.LM`, no setting is ours."""
    if is_ours(lm):
        return lm.profile.with_settings(lm.kwargs)
    profile = hosted_profile(lm.model) if isinstance(lm.engine, str) else ModelProfile()
    return replace(profile, method_temperature=False).with_settings(lm.kwargs)


def profile_of(lm: dspy.BaseLM) -> ModelProfile:
    """The profile of any model. If it is on the user's own server, the server is asked."""
    server = server_of(lm)
    if server is None:
        return declared_profile(lm)
    model = server.describe(lm.cache)
    profile = replace(lm.profile, **_server_facts(lm.model, model)).with_settings(lm.kwargs)
    # Ollama starts a new turn after a last message of the assistant.
    return replace(profile, grammar=False, prefill=False) if model.kind == "ollama" else profile


def timeout_of(lm: dspy.BaseLM) -> float | None:
    """The seconds that one request may take."""
    given = lm.kwargs.get("timeout") or declared_profile(lm).timeout
    return getattr(given, "read", given)  # An `httpx.Timeout` has `read`.


def _thinking_asked_for(settings: Mapping[str, Any]) -> bool | None:
    """Whether the settings turn thinking on or off, in DSPy's spelling or a provider's. None if they do neither."""
    said = settings.get("reasoning_effort") or settings.get("reasoning") or settings.get("thinking")
    if isinstance(said, Mapping):
        said = said.get("enabled") is not False and said.get("effort", said.get("type", True))
    return None if said is None else said not in ("none", "disabled", False)


def hosted_profile(name: str) -> ModelProfile:
    """The profile of a LiteLLM name."""
    entry = _table().get(name) or _table().get(name.partition("/")[2]) or {}
    entry = _table().get(entry.get("alias_of", ""), entry)
    can_think = bool(entry.get("supports_reasoning")) or is_openai_reasoning_model(name)
    thinks = can_think and not _waits_to_be_asked(entry)
    least = _least_thinking(name, entry) if can_think or not entry else None
    is_claude = entry.get("litellm_provider") == "anthropic"
    return ModelProfile(
        structured_output=bool(entry.get("supports_response_schema")),
        thinks=thinks if thinks or entry else None,
        thinks_if_asked=can_think and not thinks,
        levels=can_think,
        least_thinking=least,
        thinking_off_options={"thinking": {"type": "disabled"}} if is_claude and thinks and least == _OFF else {},
        method_temperature=entry.get("supports_sampling_params", True) and not is_openai_reasoning_model(name),
        context=entry.get("max_input_tokens"),
        longest_reply=entry.get("max_output_tokens"),
    )


def _waits_to_be_asked(entry: Mapping[str, Any]) -> bool:
    """Whether the table says that a model's thinking is off by default. Of most models it does not say."""
    if entry.get("litellm_provider") == "anthropic":
        return not (entry.get("thinking_on_by_default") or entry.get("thinking_always_on"))
    return entry.get("default_reasoning_effort") == "none"


def _least_thinking(name: str, entry: Mapping[str, Any]) -> lm15.Reasoning:
    """The lowest effort that a model takes."""
    if "gemini-2.5-pro" in name:
        return lm15.Reasoning(effort="minimal", thinking_budget=128)
    if not (
        entry.get("thinking_always_on") or entry.get("supports_none_reasoning_effort") is False or "gpt-oss" in name
    ):
        return _OFF
    lowest = "minimal" if entry.get("supports_minimal_reasoning_effort") else "low"
    levels = entry.get("reasoning_effort_levels") or [lowest]
    return lm15.Reasoning(effort=next((each for each in ("minimal", "low", "medium") if each in levels), "high"))


def server_profile(name: str) -> ModelProfile:
    """The profile of a model on the user's own server, which has not been asked yet."""
    profile = ModelProfile(
        levels=True,
        context_setting="its server's setting, such as OLLAMA_CONTEXT_LENGTH",
        price=(0.0, 0.0) if name.startswith("llama.cpp/") else None,
    )
    if is_openai_reasoning_model(name) or "gpt-oss" in name:
        return replace(profile, thinks=True, least_thinking=hosted_profile(name).least_thinking)
    return profile


def _server_facts(name: str, model: Description) -> dict[str, Any]:
    """The fields of a profile that a server's description settles."""
    facts: dict[str, Any] = {"logprobs": model.kind == "vllm", "context": model.context}
    if model.kind in _CONTEXT_SETTINGS:
        facts["context_setting"] = _CONTEXT_SETTINGS[model.kind].format(context=model.context or 0)
    if model.thinks is not None:
        facts["thinks"] = model.thinks
    if model.thinks is False:
        facts["least_thinking"] = None
    if model.family == "gptoss":
        facts["least_thinking"] = lm15.Reasoning(effort="low")
    if _is_smollm2(name) or (model.parameters or _FORGETFUL_PARAMETERS) < _FORGETFUL_PARAMETERS:
        facts |= _FORGETFUL
    is_small = _is_smollm2(name) or (model.parameters or _SMALL_PARAMETERS) < _SMALL_PARAMETERS
    return facts | _CONSTRAINED if name.startswith("llama.cpp/") and is_small else facts


def local_profile(model: LocalModel, settings: Mapping[str, Any], chosen: Mapping[str, Any]) -> ModelProfile:
    """The profile of weights in this process. They get no timeout, since a request may queue for as long as it must."""
    thinks = bool(THINKING_TEMPLATE.search(model.template))
    profile = ModelProfile(
        thinks=thinks,
        levels="reasoning_effort" in model.template,
        sampling={"temperature": 0.7, "max_tokens": min(2048, model.context // 2)},
        context=model.context,
        price=(0.0, 0.0),
        timeout=None,
        chosen=chosen,
    )
    if model.family == "smollm3" or model.size < _FORGETFUL_BYTES:
        profile = replace(profile, **_FORGETFUL)
    if model.family == "smollm3":
        sampling = {**profile.sampling, **_OPEN_THINKING}
        profile = replace(profile, thinks=False, learns=False, prefill=True, sampling=sampling)
    elif not thinks and (_is_smollm2(model.name) or model.size < _SMALL_BYTES):
        constraints = _CONSTRAINED if model.grammar else {"prefill": True}
        sampling = {**profile.sampling, "max_tokens": 512}
        profile = replace(profile, learns=not _is_smollm2(model.name), sampling=sampling, **constraints)
    if profile.with_settings(settings).thinks:
        sampling = {**_OPEN_THINKING, "max_tokens": min(_THINKING_TOKENS, model.context * 3 // 4)}
        profile = replace(profile, sampling=sampling)
    return replace(profile, sampling={name: value for name, value in profile.sampling.items() if name not in settings})


def _is_smollm2(name: str) -> bool:
    return "smollm2" in name.lower()


@cache
def _table() -> dict[str, dict[str, Any]]:
    """LiteLLM's table as DSPy ships it. It needs no network, so a run's settings cannot change from day to day."""
    return {name: {key: entry[key] for key in _TABLE_FIELDS if key in entry} for name, entry in model_table().items()}
