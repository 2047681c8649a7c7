"""Counting the calls of a user's own module, which has plain predictors in place of roles."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import dspy
from dspy import lm15
from dspy.utils.callback import BaseCallback

from metareason.runtime.budget import active_meters, admit, charge
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.dspy_compat import is_cacheable
from metareason.runtime.errors import LimitReachedError, Unwinding
from metareason.runtime.models.profile import is_ours
from metareason.runtime.prices import price
from metareason.runtime.scope import scope, within
from metareason.runtime.stopping import stops_at_once
from metareason.runtime.usage import Usage


@contextmanager
def every_call_metered() -> Iterator[list[dspy.BaseLM]]:
    """Charge all calls in this block to the active meters, and list the models that were called. Blocks may nest.

    The calls that no role makes count as the role `other`. The block also `stops_at_once`.
    """
    callbacks = dspy.settings.callbacks
    direct = next((each for each in callbacks if isinstance(each, _DirectCalls)), None)
    settings: dict[str, Any] = {"adapter": MeteredAdapter(dspy.settings.adapter)}
    if direct is None:
        direct = _DirectCalls()
        settings |= {"usage_tracker": direct, "callbacks": [*callbacks, direct]}
    with stops_at_once(), dspy.context(**settings), _scope_applied_to_plain_lm():
        yield direct.called


@contextmanager
def in_epoch(epoch: int) -> Iterator[None]:
    """Give each epoch after the first a seed of its own. The first shares the cache with a plain run."""
    seed = _mixed(scope().seed, epoch) if epoch else scope().seed
    with within(seed=seed), _scope_applied_to_plain_lm():
        yield


def _scope_applied_to_plain_lm() -> AbstractContextManager[None]:
    """Make direct calls of DSPy's current model follow the scope's seed and cache, though they bypass us."""
    lm, seed = dspy.settings.lm, scope().seed
    if lm is None or is_ours(lm) or not (lm.cache and is_cacheable(lm)) or (seed is None and scope().cache):
        return nullcontext()
    # Modules such as `dspy.BestOfN` count on from the rollout id, so it is a number.
    copy = lm.copy(cache=scope().cache, rollout_id=_mixed(lm.kwargs.get("rollout_id"), seed))
    copy.history = lm.history
    return dspy.context(lm=copy)


def _mixed(first: Any, second: Any) -> int:
    return zlib.crc32(f"{first}/{second}".encode())


class _DirectCalls(BaseCallback):
    """Meters a plain `dspy.LM` that is called past our adapter: as `lm("...")`, or through a module's own adapter.

    As a callback it admits each call, and as DSPy's usage tracker it is told of each reply that was not cached. Our own
    requests reach it with no meter active, and so are not counted again.
    """

    def __init__(self) -> None:
        self._outer = dspy.settings.usage_tracker
        self.called: list[dspy.BaseLM] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> "_DirectCalls":
        return self

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self.called.append(instance)
        try:
            admit()
        except LimitReachedError as error:  # DSPy would log a callback's error, and send the request.
            raise Unwinding(error) from None

    def add_usage(self, model: str, usage: dict[str, Any]) -> None:
        if active_meters():
            prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            tokens = lm15.Usage(input_tokens=prompt, output_tokens=completion)
            reply = lm15.Response(None, model, lm15.Message.assistant(""), "stop", tokens)
            cost = next((price(lm, reply) for lm in self.called if lm.model == model), None)
            charge("other", Usage(calls=1, prompt_tokens=prompt, completion_tokens=completion, cost=cost), paid=True)
        if self._outer:
            self._outer.add_usage(model, usage)
