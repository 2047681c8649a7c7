"""`dspy.streamify`: a status message as each attempt ends, and each output's final value for its listener.

An attempt's tokens are not streamed, since attempts run at once and most are outvoted.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from typing import Any

import anyio.from_thread
import dspy
from dspy.streaming import StatusMessage, StreamListener, StreamResponse
from dspy.utils.callback import BaseCallback

from metareason.programs.core.steps import Step
from metareason.runtime.dspy_compat import before_listeners_are_matched
from metareason.runtime.scope import scope, within

Send = Callable[[Any], None]


@contextmanager
def streamed(program: dspy.Module) -> Iterator[Callable[[Mapping[str, str]], None]]:
    """Report on a program's call to the stream, if there is one. Yields the function that is given its outputs."""
    send = _sender()
    if send is None:
        with dspy.context(send_stream=None):
            yield lambda outputs: None
        return
    watch, numbers = scope().watch, count(1)

    def report(branch: tuple[int, ...], step: Step) -> None:
        if watch:
            watch(branch, step)
        if step.kind == "solution":
            send(StatusMessage(f"Attempt {next(numbers)} ended with {step.answer or 'no answer':.200}"))
        elif step.kind == "failure":
            send(StatusMessage(f"A step failed: {step.text}"))
        elif step.kind == "methodology":
            send(StatusMessage(f"The step {step.name} ended"))

    def finish(outputs: Mapping[str, str]) -> None:
        for listener in dspy.settings.stream_listeners or ():
            name = listener.signature_field_name
            if listener.predict is program and name in outputs:
                listener.stream_start = listener.stream_end = True
                send(StreamResponse(listener.predict_name or "self", name, outputs[name], is_last_chunk=True))

    callbacks = [
        _Statuses(each.status_message_provider, send) if hasattr(each, "status_message_provider") else each
        for each in dspy.settings.callbacks
    ]
    with dspy.context(send_stream=None, callbacks=callbacks), within(watch=report):
        yield finish


def _sender() -> Send | None:
    """A function that sends to DSPy's stream from any thread. DSPy's own works only in the thread that it started."""
    stream = dspy.settings.send_stream
    if stream is not None:
        with suppress(RuntimeError):  # The caller's own thread has no way to the stream's loop.
            loop = anyio.from_thread.run_sync(asyncio.get_running_loop)
            return lambda message: asyncio.run_coroutine_threadsafe(stream.send(message), loop).result()
    return None


class _Statuses(BaseCallback):
    """Sends the messages of the user's `StatusMessageProvider` from our branches' threads."""

    def __init__(self, provider: Any, send: Send) -> None:
        self._provider, self._send = provider, send

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._say(self._provider.module_start_status_message(instance, inputs))

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        self._say(self._provider.module_end_status_message(outputs))

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._say(self._provider.lm_start_status_message(instance, inputs))

    def on_lm_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        self._say(self._provider.lm_end_status_message(outputs))

    def _say(self, message: str | None) -> None:
        if message:
            self._send(StatusMessage(message))


@cache
def let_listeners_find(outputs_of: Callable[[dspy.Module], list[str]]) -> None:
    """Have `dspy.streamify` give a listener to the outermost module that has its field among these outputs.

    DSPy looks for the one predictor that writes the field, and offers no hook. The output of a vote has no such
    predictor. Listeners on any other field are left to DSPy.
    """

    def assign(program: dspy.Module, listeners: list[StreamListener]) -> None:
        for listener in listeners:
            field = listener.signature_field_name
            owners = [(name, each) for name, each in program.named_sub_modules() if field in outputs_of(each)]
            if owners and not listener.predict:
                inside = {id(each) for _, each in owners[0][1].named_sub_modules()}
                writers = [each for each in program.predictors() if field in each.signature.output_fields]
                if all(id(each) in inside for each in [*writers, *(owner for _, owner in owners)]):
                    listener.predict_name, listener.predict = owners[0]

    before_listeners_are_matched(assign)
