"""What a model needs. Signatures, programs and the adapter know no model: they ask its profile."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import dspy

from metareason.runtime.dspy_compat import is_openai_reasoning_model, model_table
from metareason.runtime.models.lessons import lessons_of
from metareason.runtime.models.local import LocalModel
from metareason.runtime.scope import scope

# By the name of a reply's field. Left to itself, a very small model copies out the prompt or solves the whole problem.
SMALL_MODEL_OPENINGS = {"objective": "Find", "concepts": "Use", "sub_concepts": "First find", "alternatives": "To find"}
THINKING_TOKENS = 32_768
TIMEOUT = 3600.0

_PLAIN = {"temperature": 0.7, "max_tokens": 4096}
# In this process, a model has no server to supply its makers' sampling. Those of open thinking models agree on this.
_OPEN_THINKING = {"temperature": 0.6, "top_p": 0.95}
_CRUTCHES: dict[str, Any] = {"grammar": True, "prefill": True, "openings": SMALL_MODEL_OPENINGS}
_SMALL_PARAMETERS, _SMALL_BYTES = 2e9, 1.2e9  # About the same model, at four bits.
_THINKING_TEMPLATE = re.compile(r"<think>|\[THINK\]|enable_thinking|<\|channel\|>")
_TABLE_FIELDS = (
    *("alias_of", "max_input_tokens", "max_output_tokens"),
    *("supports_reasoning", "supports_response_schema", "supports_sampling_params"),
    *("litellm_provider", "default_reasoning_effort", "thinking_on_by_default", "thinking_always_on"),
)


@dataclass(frozen=True)
class ModelProfile:
    """How a model is to be asked.

    Attributes:
        grammar: Whether a reply is held to its frame by a llama.cpp grammar, sent as the setting `grammar`.
        prefill: Whether the model goes on from a last message of the assistant, which we write for it.
        openings: The words that are written for it at the start of a field, under a grammar.
        structured_output: Whether the provider can hold a reply to a JSON schema.
        thinks: Whether it thinks before it replies. None until something has shown it.
        thinks_if_asked: Whether it thinks only in a request that names an effort, as a method's may.
        learns: Whether a reply with thinking in it may overrule `thinks`.
        levels: Whether it may be told how hard to think.
        sampling: The settings that are our choice and not the user's, the reply's length among them.
        thinking_sampling: What replaces them when it thinks. A setting that is left out is the server's own.
        method_temperature: Whether a method's temperature may replace the one in `sampling`.
        logprobs: Whether log-probabilities are cheap and safe to ask for.
        context: The tokens that a prompt and its reply may have together, if known.
        cuts_prompts: Whether the server is known to shorten a prompt that outgrows the context.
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
    sampling: Mapping[str, Any] = field(default_factory=dict)
    thinking_sampling: Mapping[str, Any] = field(default_factory=lambda: {"max_tokens": THINKING_TOKENS})
    method_temperature: bool = True
    logprobs: bool = False
    context: int | None = None
    cuts_prompts: bool = False
    price: tuple[float, float] | None = None
    timeout: float | None = TIMEOUT
    chosen: Mapping[str, Any] = field(default_factory=dict)

    def settled(self, **facts: Any) -> "ModelProfile":
        """With these facts, then the user's choices. A model that thinks gets no crutch, which would stop it."""
        profile = replace(self, **{**facts, **self.chosen})
        return replace(profile, grammar=False, prefill=False, openings={}) if profile.thinks else profile


def profile_of(lm: dspy.BaseLM) -> ModelProfile:
    """The profile of any model, with what its server and its replies have shown. The first call may ask the server."""
    lm = getattr(lm, "__wrapped__", lm)
    lessons, profile = lessons_of(lm), declared_profile(lm)
    facts = _server_facts(lm.model, lessons.server) if lessons.server is not None else {}
    if profile.thinks is not None:
        facts.pop("thinks", None)
    if lessons.thinks or (lessons.thinks is False and facts.get("thinks", profile.thinks) is None):
        facts["thinks"] = lessons.thinks
    if profile.thinks_if_asked and scope().preferred_thinking:
        facts["thinks"] = True
    return profile.settled(**facts) if facts else profile


def declared_profile(lm: dspy.BaseLM) -> ModelProfile:
    """What is known of a model before anything is sent to it. Of a user's own `dspy.LM`, no setting is ours."""
    if profile := getattr(lm, "profile", None):
        return profile
    profile = hosted_profile(lm.model) if isinstance(lm.engine, str) else ModelProfile()
    return replace(with_users_thinking(profile, lm.kwargs), sampling={}, thinking_sampling={})


def with_users_thinking(profile: ModelProfile, settings: Mapping[str, Any]) -> ModelProfile:
    """The profile once the user's settings have turned thinking on or off, in DSPy's spelling or a provider's."""
    said = settings.get("reasoning_effort") or settings.get("reasoning") or settings.get("thinking")
    if isinstance(said, Mapping):
        said = said.get("enabled") is not False and said.get("effort", said.get("type", True))
    if said is None:
        return profile
    return replace(profile, thinks=said not in ("none", "disabled", False), thinks_if_asked=False)


def timeout_of(lm: dspy.BaseLM) -> float | None:
    """The seconds that one request may take."""
    given = lm.kwargs.get("timeout")
    return getattr(given, "read", given) or declared_profile(lm).timeout  # An `httpx.Timeout` has `read`.


def hosted_profile(name: str) -> ModelProfile:
    """The profile of a LiteLLM name."""
    entry = _table().get(name) or _table().get(name.partition("/")[2]) or {}
    entry = _table().get(entry.get("alias_of", ""), entry)
    longest = entry.get("max_output_tokens") or THINKING_TOKENS
    sampling = {**_PLAIN, "max_tokens": min(_PLAIN["max_tokens"], longest)}
    if entry.get("supports_sampling_params") is False:
        del sampling["temperature"]
    thinking = {"max_tokens": min(THINKING_TOKENS, longest)}
    can_think = bool(entry.get("supports_reasoning")) or is_openai_reasoning_model(name)
    thinks = can_think and not _waits_to_be_asked(entry)
    return ModelProfile(
        structured_output=bool(entry.get("supports_response_schema")),
        thinks=thinks if thinks or entry else None,
        thinks_if_asked=can_think and not thinks,
        levels=can_think,
        sampling=thinking if is_openai_reasoning_model(name) else sampling,  # DSPy allows these nothing else.
        thinking_sampling=thinking,
        context=entry.get("max_input_tokens"),
    )


def _waits_to_be_asked(entry: Mapping[str, Any]) -> bool:
    """Whether the table says that a model's thinking is off by default. Of most models it does not say."""
    if entry.get("litellm_provider") == "anthropic":
        return not (entry.get("thinking_on_by_default") or entry.get("thinking_always_on"))
    return entry.get("default_reasoning_effort") == "none"


def server_profile(name: str) -> ModelProfile:
    """The profile of a model on the user's own server, which has not been asked yet."""
    if is_openai_reasoning_model(name):
        return ModelProfile(thinks=True, levels=True, sampling={"max_tokens": THINKING_TOKENS})
    price = (0.0, 0.0) if name.startswith("llama.cpp/") else None
    return ModelProfile(levels=True, sampling={**_PLAIN, "max_tokens": 2048}, price=price)


def local_profile(model: LocalModel) -> ModelProfile:
    """The profile of weights in this process. They get no timeout, since a request may queue for as long as it must."""
    thinks = bool(_THINKING_TEMPLATE.search(model.template))
    profile = ModelProfile(
        thinks=thinks,
        levels="reasoning_effort" in model.template,
        sampling={**_PLAIN, "max_tokens": min(2048, model.context // 2)},
        thinking_sampling={**_OPEN_THINKING, "max_tokens": min(THINKING_TOKENS, model.context * 3 // 4)},
        context=model.context,
        price=(0.0, 0.0),
        timeout=None,
    )
    if model.family == "smollm3":
        sampling = {**profile.sampling, **_OPEN_THINKING}
        return replace(profile, thinks=False, learns=False, prefill=True, sampling=sampling)
    if not thinks and (_is_smollm2(model.name) or model.size < _SMALL_BYTES):
        crutches = _CRUTCHES if model.grammar else {"prefill": True}
        learns = not _is_smollm2(model.name)
        return replace(profile, learns=learns, sampling={**_PLAIN, "max_tokens": 512}, **crutches)
    return profile


def _is_smollm2(name: str) -> bool:
    return "smollm2" in name.lower()


def _server_facts(name: str, listed: Mapping[str, Any]) -> dict[str, Any]:
    """What a server's entry for the model says."""
    owner = listed.get("owned_by")
    facts: dict[str, Any] = {"logprobs": owner == "vllm", "cuts_prompts": owner == "library"}  # The latter is Ollama.
    if isinstance(context := listed.get("max_model_len") or listed.get("context_length"), int):
        facts["context"] = context
    abilities = f"{listed.get('supported_parameters')} {listed.get('capabilities')}"
    if re.search(r"'(reasoning|thinking)'(?!: False)", abilities):
        facts["thinks"] = True
    if template := listed.get("chat_template"):
        facts["thinks"] = bool(_THINKING_TEMPLATE.search(str(template)))
    parameters = listed.get("n_params")
    small = _is_smollm2(name) or (isinstance(parameters, int) and parameters < _SMALL_PARAMETERS)
    if name.startswith("llama.cpp/") and small:
        facts |= _CRUTCHES
    return facts


@cache
def _table() -> dict[str, dict[str, Any]]:
    """LiteLLM's table as DSPy ships it. It needs no network, so a run's settings cannot change from day to day."""
    return {name: {key: entry[key] for key in _TABLE_FIELDS if key in entry} for name, entry in model_table().items()}
