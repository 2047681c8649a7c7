"""Sending one request: its deadline, its retries, and whether a failure costs the branch, the problem or the run."""

import contextvars
import copy
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.budget import charge, halt, raise_if_halted, raise_if_spent, seconds_left
from metareason.runtime.dspy_compat import (
    CLIENT_KEYS,
    error_body,
    forget_reply,
    keep_error_bodies,
    keep_timeout_out_of_key,
    route,
)
from metareason.runtime.errors import ContextError, InputError, ModelError, RunStopped
from metareason.runtime.models.profile import timeout_of
from metareason.runtime.models.remote import message_in, timed_out
from metareason.runtime.models.replies import is_failure
from metareason.runtime.models.server import engine_of, headers_in, is_served
from metareason.runtime.usage import Usage

NEVER_SENT = (dspy.LMConfigurationError, dspy.LMUnsupportedFeatureError)
FAILED = Usage(calls=1, failed=1)

# Servers other than OpenAI's report an overflow only in words.
_OVERFLOW = re.compile(
    r"(?i)context[ _](size|length|window|limit)|maximum model length|prompt is too long|too many tokens"
)
# DSPy's advice is for those who call its client themselves.
_ADVICE = re.compile(r"(?s)\n\s*(?:To fix|[Cc]redential came from):.*")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # Gemini's.
_LONGEST_WAIT = 60
_PROBE_SECONDS = 30


def send(lm: dspy.BaseLM, request: lm15.Request, role: str, options: dict[str, Any]) -> lm15.Response:
    """Retry as DSPy would, but count each failed request, and give up when the run has stopped or its time is spent.

    A retry takes nothing from the limit on calls, so that a server's bad moment cannot change an answer.

    Raises:
        dspy.LMError: The last failure, which the caller is to charge.
    """
    timeout = timeout_of(lm)
    lm, retries = _without_retries(lm)
    failures = 0
    while True:
        try:
            return _within(timeout, lambda: _ask(lm, request, options), lm)
        except dspy.LMError as error:
            if seconds_left() != 0 and (failures == retries or not _may_pass(error)):
                raise
            charge(role, FAILED, paid=True)
            raise_if_spent("seconds")
            time.sleep(seconds_left(min(_wait(error, failures), _LONGEST_WAIT)) or 0)
        failures += 1
        raise_if_halted()
        raise_if_spent("seconds")


def with_client_settings(lm: dspy.BaseLM, options: dict[str, Any]) -> dspy.BaseLM:
    """The model with one call's own address, key and the like, which are taken out of `options`."""
    if type(lm) is not dspy.LM or not isinstance(lm.engine, str) or CLIENT_KEYS.isdisjoint(options):
        return lm
    vars(lm).setdefault("lessons", {})  # Or the copy would keep what it learns to itself.
    changed = copy.copy(lm)
    changed.kwargs = lm.kwargs | {key: options.pop(key) for key in CLIENT_KEYS.intersection(options)}
    return changed


def forget(lm: dspy.BaseLM, request: lm15.Request, options: dict[str, Any]) -> None:
    """Take a reply that `send` returned out of the cache."""
    forget_reply(_without_retries(lm)[0], request, options)


def _without_retries(lm: dspy.BaseLM) -> tuple[dspy.BaseLM, int]:
    """A copy that tries once, and the retries that are then ours to make."""
    if type(lm) is not dspy.LM or dspy.settings.send_stream:  # A subclass may keep state that a copy would lose.
        return lm, 0
    timeout = timeout_of(lm)
    if engine := engine_of(lm, timeout):
        once = lm.copy(engine=engine, **dict.fromkeys(CLIENT_KEYS))
        once.history = lm.history
    else:
        route(lm)  # DSPy remembers it on the model, and each copy would work it out again.
        once = copy.copy(lm)
    once.num_retries = 0
    if isinstance(once.engine, str) and timeout:
        keep_error_bodies()
        keep_timeout_out_of_key(once)
        once.kwargs = {**lm.kwargs, "timeout": timeout + 1}  # The client lets go just after we stop waiting.
    return once, lm.num_retries


def _ask(lm: dspy.BaseLM, request: lm15.Request, options: dict[str, Any]) -> lm15.Response:
    response = lm(request, **options)
    if is_failure(response):
        forget_reply(lm, request, options)
        raise dspy.LMServerError("it reported success, but gave no reply", model=lm.model)
    return response


def _within(timeout: float | None, ask: Callable[[], lm15.Response], lm: dspy.BaseLM) -> lm15.Response:
    """Wait for a reply until the deadline. A client's own timeout is on each byte, and an engine may have none."""
    seconds = seconds_left(timeout)
    if seconds is None or dspy.settings.send_stream:  # DSPy streams only from its own thread.
        return ask()
    outcome: Future[lm15.Response] = Future()

    def run() -> None:
        try:
            outcome.set_result(ask())
        except BaseException as error:  # noqa: BLE001  It is raised in the caller's thread.
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise dspy.LMTimeoutError(timed_out(seconds).message, model=lm.model)
    return outcome.result()


def _may_pass(error: dspy.LMError) -> bool:
    """Whether a retry may succeed. A gateway that fails can answer HTTP 200 with a page of its own, or with nothing."""
    return dspy.is_retryable_lm_error(error) or (type(error) is dspy.LMProviderError and error.status == 200)


def _wait(error: dspy.LMError, failures: int) -> float:
    if error.retry_after is not None:
        return max(error.retry_after, 0)
    delay = _RETRY_DELAY.search(f"{error_body(error)} {error}")
    return float(delay[1]) if delay else 2**failures


def words_of(error: dspy.LMError, lm: dspy.BaseLM) -> str:
    """What the server said, on one line and without keys."""
    text = str(error)
    # For a provider, the advice on a missing key names its variable.
    if is_served(lm) or not isinstance(error, dspy.LMAuthError | dspy.LMConfigurationError):
        text = _ADVICE.sub("", text)
    text = text.removeprefix(f"[{lm.model}]").strip() or message_in(error_body(error))
    return without_keys(" ".join(text.split()), lm)


def meaning(error: dspy.LMError, lm: dspy.BaseLM, role: str) -> BaseException:
    """Whether a failure costs the branch, the problem or the run."""
    model, said = lm.model, words_of(error, lm)[:400] or f"error {error.status or error.code}"
    if isinstance(error, dspy.ContextWindowExceededError) or (
        isinstance(error, dspy.LMInvalidRequestError | dspy.LMServerError) and _OVERFLOW.search(said)
    ):
        return ContextError(f"the {role}'s prompt outgrew the model's context")
    if "LLM Provider NOT provided" in said:
        return InputError(f"No provider has a model {model!r}. Give PROVIDER/NAME, or also the address of its server.")
    if _shuts_out(error) and not _shuts_out_all(lm, role):
        return ModelError(f"The model {model} refuses this problem: {said}")
    if isinstance(error, dspy.LMAuthError | dspy.LMBillingError):
        where = " (METAREASON_API_KEY)" if is_served(lm) else ""
        return halt(RunStopped(f"The key for {model}{where} is missing or was refused: {said}"))
    if isinstance(error, dspy.LMTransportError):
        return halt(RunStopped(f"The server of {model} cannot be reached: {said}"))
    if isinstance(error, (dspy.LMUnsupportedModelError, *NEVER_SENT)) or error.status in (404, 405):
        return halt(RunStopped(f"The model {model} cannot be used: {said}"))
    return ModelError(f"The model {model} failed: {said}")


def _shuts_out(error: dspy.LMError) -> bool:
    """A content filter does these to one problem. So do a wrong key and a dead server, to all."""
    return error.status == 403 or isinstance(error, dspy.LMTransportError)


def _shuts_out_all(lm: dspy.BaseLM, role: str) -> bool:
    """Send a harmless request. The other problems cannot tell, since a resumed run may have none left."""
    raise_if_halted()
    once, _ = _without_retries(lm)
    request = lm15.Request(lm.model, (lm15.Message.user("Say OK."),), config=lm15.Config(max_tokens=16))
    try:
        with dspy.context(usage_tracker=None, callbacks=[], disable_history=True):
            used = _within(_PROBE_SECONDS, lambda: once(request, cache=False), lm).usage
    except dspy.LMError as error:
        charge(role, FAILED, paid=True, needed=False)
        # A timeout shows nothing: the server may be busy, or our own time may have run out.
        refused = _shuts_out(error) or isinstance(error, dspy.LMAuthError | dspy.LMBillingError)
        return refused and seconds_left() != 0
    usage = Usage(calls=1, prompt_tokens=used.input_tokens or 0, completion_tokens=used.output_tokens or 0)
    charge(role, usage, paid=True, needed=False)
    return False


def without_keys(text: str, lm: dspy.BaseLM) -> str:
    """The text with every key blanked, since servers quote the key that they refuse."""
    keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
    headers = getattr(getattr(lm.engine, "send", None), "headers", None) or headers_in(lm.kwargs)
    keys += [word for value in headers.values() for word in str(value).split()[-1:]]  # What follows `Bearer`.
    for key in [*keys, lm.kwargs.get("api_key")]:
        if isinstance(key, str) and len(key) > 5:  # A shorter one is a dummy, and would garble the words.
            text = text.replace(key, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
