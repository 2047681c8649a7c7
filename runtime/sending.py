"""The one path of a model call: its sample, the budget, the cache, its retries and the charge."""

import logging
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import dspy
from dspy import lm15

from metareason.runtime import cache, dspy_compat, failures, transport
from metareason.runtime.branches import in_turn, sample_id
from metareason.runtime.budget import (
    active_meters,
    admit,
    charge,
    count_request,
    raise_if_halted,
    raise_if_spent,
    seconds_left,
)
from metareason.runtime.errors import NoPriceError
from metareason.runtime.models.chat import ChatEngine, server_of
from metareason.runtime.models.profile import ModelProfile, profile_of, timeout_of
from metareason.runtime.models.replies import Reply, prompt_text, read_reply, was_prompt_cut
from metareason.runtime.models.settings import Fitted, Preferences, fit, refused_setting
from metareason.runtime.prices import price
from metareason.runtime.scope import scope
from metareason.runtime.throttle import Slot, Throttle
from metareason.runtime.usage import Usage

logger = logging.getLogger(__name__)
_NO_PART_OF_IDENTITY = {"api_key", "azure_ad_token_provider", "timeout"}


@dataclass
class _Observed:
    """What a model has shown in this process. It spares requests, and changes no result.

    Attributes:
        thinks: Whether any reply held thinking. None before the first whole reply.
        refused: The optional settings that it does not take.
        throttle: How many requests its server can hold.
    """

    thinks: bool | None = None
    refused: set[str] = field(default_factory=set)
    throttle: Throttle = field(default_factory=Throttle)


_observed: WeakKeyDictionary[Any, _Observed] = WeakKeyDictionary()


def complete(
    lm: dspy.BaseLM,
    request: lm15.Request,
    options: Mapping[str, Any],
    role: str = "other",
    preferences: Preferences | None = None,
) -> tuple[Reply, bool]:
    """A model's reply, which is charged to the role, and whether it was paid for or came from the cache.

    Args:
        options: What DSPy passes with a request: `cache`, `rollout_id`, and client settings such as `api_key`.

    Raises:
        dspy.LMError: The last failure, once the retries are spent.
    """
    lm = with_client_settings(lm, options)
    sample = _sample(lm, request, options.get("rollout_id"))
    request = _seeded(dspy_compat.snapshot_request(request), sample)
    use_cache = options.get("cache", lm.cache) and dspy_compat.is_cacheable(lm)
    with in_turn():
        admit()
        call = _Call(lm, request, role, preferences or Preferences())
        # The key does not depend on what was observed, so that a rerun finds the reply that was used.
        key = [_identity(lm), sample, *map(dspy_compat.request_to_dict, call.requests)]
        stored = cache.read(key) if use_cache else None
        if stored:
            reply = read_reply(request, dspy_compat.response_from_dict(stored["response"]), **stored["sent"])
            transport.replay(lm, call.requests[0], reply.response)
        else:
            reply = call.reply()
            if use_cache:
                response = dspy_compat.response_to_dict(reply.response, include_provider_data=True)
                sent = {"limit": reply.limit, "limited_by": reply.limited_by, "greedy": reply.greedy}
                cache.write(key, {"response": response, "sent": sent})
        usage = _usage(lm, reply)
        charge(role, usage, paid=not stored)
    count_request(prompt_text(request), greedy=reply.greedy)
    if usage.cost is None and any(meter.budget.dollars for meter in active_meters()):
        raise NoPriceError(f"No price is known for {lm.model}. Give one with --price, or limit the tokens.")
    return reply, not stored


def with_client_settings(lm: dspy.BaseLM, options: Mapping[str, Any]) -> dspy.BaseLM:
    """The model with the address, key and the like that one call gives it."""
    settings = {name: options[name] for name in dspy_compat.CLIENT_KEYS.intersection(options)}
    if not settings:
        return lm
    copy = lm.copy(**settings)
    copy.history = lm.history
    return copy


class _Call:
    """The requests that it takes to get one reply.

    Attributes:
        requests: What is sent. A second is what would be sent instead, should the model turn out to think.
    """

    def __init__(self, lm: dspy.BaseLM, request: lm15.Request, role: str, preferences: Preferences) -> None:
        self._lm, self._request, self._role, self._preferences = lm, request, role, preferences
        shared_by_copies = lm.engine if isinstance(lm.engine, ChatEngine) else lm
        self._observed = _observed.setdefault(shared_by_copies, _Observed())
        self._profile = profile_of(lm)
        self._as_thinker = replace(self._profile, thinks=True) if self._profile.learns else self._profile
        self.requests = [fit(request, lm, self._profile, preferences, set()).request]
        if (other := fit(request, lm, self._as_thinker, preferences, set()).request) not in self.requests:
            self.requests.append(other)

    def reply(self) -> Reply:
        """The reply. A method's temperature and a role's short limit stifle thinking, so a thinker is asked without.

        A reply that was asked for in the wrong way is set aside even if it is whole, so that the result and its
        `usage` do not depend on which request came first.
        """
        observed = self._observed
        if observed.thinks:
            return self._send(self._as_thinker)
        first = self._send(self._profile)
        # Thinking whose tag the template opened looks like any other text until it ends.
        in_doubt = self._profile.thinks is None and observed.thinks is None and first.reached("role")
        if first.thought or not first.too_long:
            observed.thinks = observed.thinks or first.thought
        if len(self.requests) == 1 or first.reached("budget") or not (first.thought or in_doubt):
            return first
        spare = first
        try:
            raise_if_halted()
            second = self._send(self._as_thinker)
            observed.thinks = observed.thinks or second.thought
            used, spare = (second, first) if first.thought or second.thought else (first, second)
            return used
        finally:
            charge(self._role, _usage(self._lm, spare).model_copy(update={"cut_off": 0}), paid=True, needed=False)

    def _send(self, profile: ModelProfile) -> Reply:
        """Send the request until it is answered. This is the only loop that retries.

        A retry takes nothing from the limit on calls, so that a server's bad moment cannot change an answer.
        """
        lm, throttle, refused = self._lm, self._observed.throttle, set(self._observed.refused)
        retries, failed = lm.num_retries if transport.is_retried_by_us(lm) else 0, 0
        while True:
            fitted, slot = fit(self._request, lm, profile, self._preferences, refused), Slot()
            try:
                with throttle.holding(slot):
                    response = transport.send(lm, fitted.request, timeout_of(lm))
                return self._read(fitted, response)
            except dspy.LMError as error:
                setting = refused_setting(error, failures.words_of(error, lm), fitted)
                if not isinstance(error, (*failures.NEVER_SENT, _PromptCutError)):
                    charge(self._role, failures.FAILED, paid=True, needed=setting is None)
                raise_if_spent("seconds")
                if setting:
                    refused.add(setting)
                    self._remember_refusal(setting)
                    continue
                # A request that shared a full server has not had its chance, so that failure is not held against it.
                crowded = failures.is_full(error) and slot.peak > 1
                if not failures.may_pass(error) or (failed == retries and not (crowded and retries)):
                    raise
                if crowded:
                    throttle.halve(slot)
                time.sleep(seconds_left(failures.seconds_to_wait(error, failed)) or 0)
                failed += not crowded
            raise_if_halted()
            raise_if_spent("seconds")

    def _read(self, fitted: Fitted, response: lm15.Response) -> Reply:
        reply = read_reply(self._request, response, fitted.limit, fitted.limited_by, fitted.greedy)
        if server_of(self._lm) and was_prompt_cut(self._request, response):
            charge(self._role, _usage(self._lm, reply), paid=True)
            raise _PromptCutError(message="the server read only a part of the prompt", model=self._lm.model)
        return reply

    def _remember_refusal(self, setting: str) -> None:
        # A limit that is too high for one prompt may fit the next.
        if setting != "limit" and setting not in self._observed.refused:
            self._observed.refused.add(setting)
            logger.warning("%s refuses %s, so it is asked in another way.", self._lm.model, setting)


class _PromptCutError(dspy.ContextWindowExceededError):
    """The server answered, but had dropped a part of the prompt."""


def _sample(lm: dspy.BaseLM, request: lm15.Request, rollout_id: Any) -> str:
    """What tells this sample from others of the same request. Optimizers vary a rollout id to get fresh ones."""
    rollouts = [rollout_id, lm.kwargs.get("rollout_id"), getattr(dspy.settings.lm, "kwargs", {}).get("rollout_id")]
    return f"{rollouts}/{scope().seed}/{sample_id(hash((request.model, prompt_text(request))))}"


def _seeded(request: lm15.Request, sample: str) -> lm15.Request:
    """The request with a seed for this sample, if the model or the scope has a seed. A lone call keeps the model's."""
    seed = request.config.seed
    if scope().seed is None and (seed is None or scope().asked is None):
        return request
    seed = ((seed or 0) + zlib.crc32(sample.encode())) % 2**31
    return replace(request, config=replace(request.config, seed=seed))


def _identity(lm: dspy.BaseLM) -> Any:
    """What tells a model from others of its name, for the cache."""
    if server := server_of(lm):
        return server.identity(lm.cache)
    client = {name: lm.kwargs.get(name) for name in dspy_compat.CLIENT_KEYS - _NO_PART_OF_IDENTITY}
    return [lm.model_type, client, getattr(lm.engine, "identity", None)]


def _usage(lm: dspy.BaseLM, reply: Reply) -> Usage:
    counted = reply.response.usage
    tokens = replace(counted, input_tokens=reply.prompt_tokens, output_tokens=reply.completion_tokens)
    return Usage(
        calls=1,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        reasoning_tokens=reply.reasoning_tokens,
        cached_tokens=counted.cache_read_tokens or 0,
        cost=price(lm, replace(reply.response, usage=tokens)),
        cut_off=reply.cut_off,
        models={lm.model: [_name_in(reply, lm)]},
    )


def _name_in(reply: Reply, lm: dspy.BaseLM) -> str:
    """What a reply calls its model. Weights in this process have only a file's name, so their hash is added."""
    weights = None if server_of(lm) else getattr(lm.engine, "identity", None)
    name = reply.response.model
    name = Path(name).name if Path(name).is_absolute() else name  # llama.cpp gives the whole path of its file.
    return f"{name}@{weights[-8:]}" if weights else name
