"""Counting the calls of a user's own module, which has plain predictors in place of roles."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dspy
from dspy import lm15
from dspy.utils.callback import BaseCallback

from metareason.runtime.budget import admit, charge
from metareason.runtime.calls import MeteredAdapter, MeteredLM, price
from metareason.runtime.scope import scope, within
from metareason.runtime.usage import Usage


@contextmanager
def every_call_metered() -> Iterator[list[dspy.BaseLM]]:
    """Charge all calls in this block to the active meters, and list the model of each.

    Those that no role makes count as the role `other`.
    """
    direct, adapter = _DirectCalls(), MeteredAdapter(dspy.settings.adapter)
    with dspy.context(adapter=adapter, usage_tracker=direct, callbacks=[*dspy.settings.callbacks, direct]):
        yield direct.called


def in_epoch(epoch: int) -> AbstractContextManager[None]:
    """Give each epoch after the first a seed of its own. The first shares the cache with a plain run."""
    seed = scope().seed
    return within(seed=zlib.crc32(f"{seed}/{epoch}".encode()) if epoch else seed)


class _DirectCalls(BaseCallback):
    """Meters what goes past our adapter: `lm("...")`, `acall`, or a module's own adapter.

    As a callback it admits each call, and as DSPy's usage tracker it hears of each reply that was not cached.
    """

    def __init__(self) -> None:
        self._outer = dspy.settings.usage_tracker
        self.called: list[dspy.BaseLM] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> "_DirectCalls":
        return self

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self.called.append(instance)
        if not _already_metered():
            admit()

    def add_usage(self, model: str, usage: dict[str, Any]) -> None:
        if not _already_metered():
            prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            tokens = lm15.Usage(input_tokens=prompt, output_tokens=completion)
            reply = lm15.Response(None, model, lm15.Message.assistant(""), "stop", tokens)
            cost = next((price(lm, reply) for lm in self.called if lm.model == model), None)
            charge("other", Usage(calls=1, prompt_tokens=prompt, completion_tokens=completion, cost=cost), paid=True)
        if self._outer:
            self._outer.add_usage(model, usage)


def _already_metered() -> bool:
    return isinstance(dspy.settings.usage_tracker, MeteredLM)
