"""One request to an engine in this process. The engine works on another thread, so that the caller can give up."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from dspy import lm15

exiting = threading.Event()
_threads: set[threading.Thread] = set()


class Job:
    """A reply to come. An engine drops the job as soon as it is no longer `wanted`."""

    def __init__(self) -> None:
        self.reply: Future[dict[str, Any]] = Future()
        self._abandoned = False

    @property
    def wanted(self) -> bool:
        return not (self._abandoned or exiting.is_set())

    def wait(self, timeout: float | None) -> dict[str, Any]:
        """The reply. The timeout and Ctrl-C both abandon the job."""
        try:
            return self.reply.result(timeout)
        except TimeoutError:
            raise lm15.TimeoutError(f"The local model did not finish a reply in {timeout:g} s.") from None
        finally:
            self._abandoned = True


def completion(message: dict[str, str], finish_reason: str, usage: dict[str, Any]) -> dict[str, Any]:
    """The body of a chat completion."""
    choice = {"index": 0, "message": {"role": "assistant", "content": "", **message}, "finish_reason": finish_reason}
    return {"object": "chat.completion", "choices": [choice], "usage": usage}


def split_thinking(text: str) -> dict[str, str]:
    """The fields of a message, with the thought that opens it, finished or not, set apart."""
    if not text.lstrip().startswith("<think>"):
        return {"content": text}
    thinking, _, content = text.lstrip().removeprefix("<think>").partition("</think>")
    return {"content": content.lstrip(), "reasoning_content": thinking.strip()}


def start(work: Callable[[], None]) -> None:
    """Run the work on a thread that the interpreter stops and waits for, as it crashes if it exits under an engine."""

    def run() -> None:
        try:
            work()
        finally:
            _threads.discard(thread)

    thread = threading.Thread(target=run, name="metareason-engine", daemon=True)
    _threads.add(thread)
    thread.start()


@atexit.register
def _stop() -> None:
    exiting.set()
    for thread in list(_threads):
        if thread.is_alive():
            thread.join()
