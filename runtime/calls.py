"""One metered call to a model: the budget, the sample's identity, the charge, and what each failure costs."""

import copy
import os
import re
import time
import zlib
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy import lm15
from dspy.lm15 import Request, Response
from dspy.utils import exceptions as errors

from metareason.runtime.branches import sample_id
from metareason.runtime.budget import active_meters, admit, charge, halt, raise_if_halted
from metareason.runtime.dspy_compat import estimate_cost, resolve
from metareason.runtime.errors import BranchError, CutOffError, InputError, ModelError, RunStopped
from metareason.runtime.models.building import temperature_is_ours
from metareason.runtime.scope import scope
from metareason.runtime.usage import Usage

# Servers other than OpenAI's report an overflow only in words.
_OVERFLOW = re.compile(r"(?i)context[ _](size|length|window)|maximum model length|prompt is too long|too many tokens")
# JSON can carry one, but no later prompt or file can.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_TOO_LONG = {"length", "model_length", "max_tokens"}
_CUT_OFF = _TOO_LONG | {"content_filter", "error", "abort", "insufficient_system_resource"}
# DSPy's advice is for those who call its client themselves.
_ADVICE = re.compile(r"(?s)\n\s*(?:To fix|[Cc]redential came from):.*")
_CHARACTERS_A_TOKEN = 4
_LONGEST_WAIT = 60
_NEVER_SENT = (errors.LMConfigurationError, errors.LMUnsupportedFeatureError)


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


class MeteredLM:
    """Stands in for a model while an adapter calls it on behalf of a role.

    Attributes:
        thinking: What the model thought before its last reply. The reply's text is without it.
        logprob: The mean log-probability of that reply's tokens, if the server gave it.
    """

    def __init__(self, lm: dspy.BaseLM, role: str, wishes: Wishes) -> None:
        self._lm, self.role, self._wishes = lm, role, wishes
        self.paid = False
        self.thinking = ""
        self.logprob: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def __call__(self, request: Request, **options: Any) -> Response:
        request = self._as_wished(request)
        sample = self._sample(request, options.pop("rollout_id", None))
        if request.config.seed is not None:  # Or every sample would be the same one.
            seed = (request.config.seed + zlib.crc32(sample.encode())) % 2**31
            request = replace(request, config=replace(request.config, seed=seed))
        self.paid, self._tracker = False, dspy.settings.usage_tracker
        with scope().gate or nullcontext(), dspy.context(usage_tracker=self):
            admit()
            response = self._send(request, rollout_id=sample, **options)
        usage = self._usage(request, response)
        charge(self.role, usage, paid=self.paid)
        if usage.cost is None and any(meter.budget.dollars for meter in active_meters()):
            raise InputError(f"No price is known for {self._lm.model}, so set a limit on tokens, not on dollars.")
        if usage.cut_off:
            cause = "at the limit on its length" if _ending(response) in _TOO_LONG else "by the provider"
            raise CutOffError(f"the {self.role}'s reply was cut off {cause}")
        if _HALF_A_CHARACTER.search(response.text or ""):
            return replace(
                response, message=lm15.Message.assistant(_HALF_A_CHARACTER.sub("\ufffd", response.text or ""))
            )
        return response

    def _as_wished(self, request: Request) -> Request:
        config, messages, wishes = request.config, list(request.messages), self._wishes
        if wishes.temperature is not None and temperature_is_ours(self._lm):
            config = replace(config, temperature=wishes.temperature)
        if wishes.reminder:
            last = max(place for place, message in enumerate(messages) if message.role == "user")
            *parts, end = messages[last].parts
            reminder = f"\n\n{wishes.reminder}"
            ending = [lm15.TextPart(end.text + reminder)] if end.type == "text" else [end, lm15.TextPart(reminder)]
            messages[last] = lm15.Message.user([*parts, *ending])
        return replace(request, config=config, messages=tuple(messages))

    def add_usage(self, model: str, usage: dict[str, Any]) -> None:
        """DSPy tells its usage tracker only of replies that were not cached, which is how we know what was paid."""
        self.paid = True
        if self._tracker:
            self._tracker.add_usage(model, usage)

    def _send(self, request: Request, **options: Any) -> Response:
        """Retry as DSPy would, but count each failed request and give up when the run has stopped.

        A retry takes nothing from the limit on calls, so that a server's bad moment cannot change an answer.
        """
        lm, retries = self._lm, 0
        if type(lm) is dspy.LM and not dspy.settings.send_stream:  # A subclass may keep state that a copy would lose.
            _route(lm)  # DSPy remembers it on the model, and each copy would work it out again.
            lm = copy.copy(lm)
            lm.num_retries, retries = 0, lm.num_retries
        failures = 0
        while True:
            try:
                return lm(request, **options)
            except errors.LMError as error:
                if not isinstance(error, _NEVER_SENT):
                    charge(self.role, Usage(calls=1, failed=1), paid=True)
                if failures == retries or not _may_pass(error):
                    raise meaning(error, lm, self.role) from None
                time.sleep(min(2**failures if error.retry_after is None else max(error.retry_after, 0), _LONGEST_WAIT))
            failures += 1
            raise_if_halted()

    def _sample(self, request: Request, given: Any) -> str:
        # Optimizers vary the model's own rollout id to get fresh samples. DSPy's cache ignores the server's address.
        own = [given, self._lm.kwargs.get("rollout_id"), getattr(dspy.settings.lm, "kwargs", {}).get("rollout_id")]
        server = self._lm.kwargs.get("api_base") or getattr(self._lm.engine, "identity", "")
        prompt = hash((request.model, str(request.system), *(message.text for message in request.messages)))
        return f"{own}/{zlib.crc32(server.encode())}/{sample_id(prompt)}"

    def _usage(self, request: Request, response: Response) -> Usage:
        prompt, completion = response.usage.input_tokens, response.usage.output_tokens
        if prompt is None:
            prompt = len(str(request.system or "") + "".join(m.text or "" for m in request.messages))
            prompt //= _CHARACTERS_A_TOKEN
        return Usage(
            calls=1,
            prompt_tokens=prompt,
            completion_tokens=len(response.text or "") // _CHARACTERS_A_TOKEN if completion is None else completion,
            cached_tokens=response.usage.cache_read_tokens or 0,
            cost=price(self._lm, response),
            cut_off=_ending(response) in _CUT_OFF,
        )


class MeteredAdapter:
    """Meters every call that an adapter makes.

    Roles do this for themselves. Set as DSPy's adapter, it also meters plain `dspy.Predict` calls.
    """

    def __init__(self, adapter: dspy.Adapter | None, role: str = "other") -> None:
        self.chosen: dspy.Adapter | None = adapter.chosen if isinstance(adapter, MeteredAdapter) else adapter
        self._adapter = self.chosen or dspy.XMLAdapter(use_native_function_calling=True)
        self._role = role

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_adapter"), name)

    def __call__(self, lm: dspy.BaseLM, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return self.call(MeteredLM(lm, self._role, Wishes()), *args, **kwargs)

    def call(self, metered: MeteredLM, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        """The same for a caller that wants to look at the `MeteredLM` afterwards."""
        try:
            return self._adapter(metered, *args, **kwargs)
        except errors.AdapterParseError:
            charge(metered.role, Usage(unparsable=1), paid=metered.paid)
            raise


def _ending(response: Response) -> str:
    """Why the reply ended. DSPy reports any reason that OpenAI does not use as a normal stop."""
    choices = (response.provider_data or {}).get("choices")
    if response.finish_reason == "stop" and isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return str(choices[0].get("finish_reason"))
    return response.finish_reason


def _may_pass(error: errors.LMError) -> bool:
    """Whether a retry may succeed. A gateway that fails can answer HTTP 200 with a page of its own, or with nothing."""
    return errors.is_retryable_lm_error(error) or (type(error) is errors.LMProviderError and error.status == 200)


def meaning(error: errors.LMError, lm: dspy.BaseLM, role: str) -> BaseException:
    """Whether a failure costs the branch, the problem or the run."""
    model, text = lm.model, " ".join(str(error).split())
    own_server = model.startswith(("server/", "llama.cpp/"))
    # For a provider, the advice on a missing key names its variable.
    if own_server or not isinstance(error, errors.LMAuthError | errors.LMConfigurationError):
        text = " ".join(_ADVICE.sub("", str(error)).split())
    said = without_keys(text.removeprefix(f"[{model}]").strip(), lm)[:400] or f"error {error.status or error.code}"
    if isinstance(error, errors.ContextWindowExceededError) or (
        isinstance(error, errors.LMInvalidRequestError | errors.LMServerError) and _OVERFLOW.search(said)
    ):
        return BranchError(f"the {role}'s prompt outgrew the model's context")
    if "LLM Provider NOT provided" in said:
        return InputError(f"No provider has a model {model!r}. Give PROVIDER/NAME, or also the address of its server.")
    if isinstance(error, errors.LMAuthError | errors.LMBillingError):
        where = " (METAREASON_API_KEY)" if own_server else ""
        return halt(RunStopped(f"The key for {model}{where} is missing or was refused: {said}"))
    if isinstance(error, errors.LMTransportError):
        return halt(RunStopped(f"The server of {model} cannot be reached: {said}"))
    if isinstance(error, (errors.LMUnsupportedModelError, *_NEVER_SENT)) or error.status in (404, 405):
        return halt(RunStopped(f"The model {model} cannot be used: {said}"))
    return ModelError(f"The model {model} failed: {said}")


def price(lm: dspy.BaseLM, response: Response) -> float | None:
    """What a reply costs in dollars at the model's list price, or None if that is unknown."""
    if not isinstance(lm.engine, str):
        return 0.0 if getattr(lm.engine, "free", False) else None
    if lm.model.startswith("server/"):  # Nobody lists the price of a user's own server.
        return None
    provider, model = _route(lm)
    return estimate_cost(response, provider=provider, requested_model=model)[0]


def _route(lm: dspy.BaseLM) -> tuple[str | None, str]:
    """The provider and its name for the model. There is none for an engine, or for a name that only LiteLLM knows."""
    if isinstance(lm.engine, str):
        with suppress(lm15.LM15Error):
            route = resolve(lm)
            return route.provider, route.model
    return None, lm.model


def without_keys(text: str, lm: dspy.BaseLM) -> str:
    """The text with every key blanked, since servers quote the key that they refuse."""
    keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN")) and len(value) > 5]
    for key in [*keys, lm.kwargs.get("api_key")]:
        if isinstance(key, str) and key not in ("", "none"):
            text = text.replace(key, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
