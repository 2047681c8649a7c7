"""What a failed request means: whether it may pass, and whether it costs the branch, the problem or the run."""

import os
import re

import dspy
from dspy import lm15

from metareason.runtime.budget import charge, halt, raise_if_halted, seconds_left
from metareason.runtime.dspy_compat import error_body
from metareason.runtime.errors import ContextError, InputError, ModelError, RunStopped
from metareason.runtime.models.chat import server_of
from metareason.runtime.models.profile import profile_of
from metareason.runtime.models.server import key_variable, message_in, retry_delay_in, without_password
from metareason.runtime.transport import send
from metareason.runtime.usage import Usage

NEVER_SENT = (dspy.LMConfigurationError, dspy.LMUnsupportedFeatureError)
FAILED = Usage(calls=1, failed=1)

# Servers report these only in words, under a status that says something else.
_OVERFLOW = re.compile(
    r"(?i)context[ _](size|length|window|limit)|maximum model length|prompt is too long|too many tokens"
)
_SLOTS_FULL = "Context size has been exceeded"  # llama.cpp's requests have filled their shared context together.
_NO_CREDIT = re.compile(r"(?i)credit balance is too low|budget has been exceeded")
_WRONG_KEY = re.compile(r"No connected db|Authentication Error")  # LiteLLM's proxy.
_WRONG_NAME = "Invalid model name"  # The same.
_REPLY_LIMIT = re.compile(r"(?i)max_\w*tokens|in the completion|output tokens")
# DSPy's advice is for those who call its client themselves.
_ADVICE = re.compile(r"(?s)\n\s*(?:To fix|[Cc]redential came from):.*")
_LONGEST_WAIT = 60
_PROBE_SECONDS = 30


def may_pass(error: dspy.LMError) -> bool:
    """Whether a retry may succeed. A gateway that fails can answer HTTP 200 with a page of its own, or with nothing."""
    if dspy.settings.send_stream and not error.status:  # A part of the reply may have been shown.
        return False
    return dspy.is_retryable_lm_error(error) or (type(error) is dspy.LMProviderError and error.status == 200)


def is_full(error: dspy.LMError) -> bool:
    """Whether the server had more requests than it could hold."""
    return isinstance(error, dspy.LMRateLimitError) or error.status in (503, 529) or _SLOTS_FULL in str(error)


def seconds_to_wait(error: dspy.LMError, failures: int) -> float:
    """The pause before a retry: what the server asks for, or else twice as long after each failure."""
    asked = retry_delay_in(error_body(error)) if error.retry_after is None else error.retry_after
    return min(2**failures if asked is None else max(asked, 0), _LONGEST_WAIT)


def words_of(error: dspy.LMError, lm: dspy.BaseLM) -> str:
    """What the server said, on one line and without keys."""
    text = str(error)
    # For a provider, the advice on a missing key names its variable.
    if server_of(lm) or not isinstance(error, dspy.LMAuthError | dspy.LMConfigurationError):
        text = _ADVICE.sub("", text)
    text = text.removeprefix(f"[{lm.model}]").strip() or message_in(error_body(error))
    return without_keys(" ".join(text.split()), lm)


def meaning(error: dspy.LMError, lm: dspy.BaseLM, role: str) -> BaseException:
    """Our error for a failure that retries did not cure. If it stops the run, the run's other threads stop too."""
    model, server = lm.model, server_of(lm)
    said = words_of(error, lm)[:400] or f"error {error.status or error.code}"
    if _SLOTS_FULL in said:
        return ModelError(f"The server of {model} is full: {said} Give it more context (--ctx-size) or fewer clients.")
    if isinstance(error, dspy.LMBillingError) or _NO_CREDIT.search(said):
        cure = " A lower --max-tokens needs less." if _REPLY_LIMIT.search(said) else ""
        return halt(RunStopped(f"The account for {model} has too little credit: {said}{cure}"))
    if _is_overflow(error, said):
        limit = lm.kwargs.get("max_tokens")
        if limit and str(limit) in said and _REPLY_LIMIT.search(said):
            return ModelError(f"The context of {model} has no room for --max-tokens {limit}: {said}")
        setting = profile_of(lm).context_setting
        cure = f". Give the model a larger context with {setting}" if setting else ""
        return ContextError(f"the {role}'s prompt outgrew the model's context{cure}")
    if error.status == 413:
        return ModelError(f"The request is too large for {model}. Some plans count --max-tokens in it: {said}")
    if "LLM Provider NOT provided" in said:
        return InputError(f"No provider has a model {model!r}. Give PROVIDER/NAME, or also the address of its server.")
    if _is_blocked(error) and not _blocks_everything(lm, role):
        return ModelError(f"The model {model} refuses this problem: {said}")
    if isinstance(error, dspy.LMAuthError) or _WRONG_KEY.search(said):
        where = f" (METAREASON_API_KEY for --api-base, or {key_variable(server.address)})" if server else ""
        return halt(RunStopped(f"The key for {model}{where} is missing or was refused: {said}"))
    if isinstance(error, dspy.LMTransportError):
        return halt(RunStopped(f"The server of {model} cannot be reached: {said}"))
    is_unknown = error.status in (404, 405) or _WRONG_NAME in said
    if is_unknown or isinstance(error, (dspy.LMUnsupportedModelError, *NEVER_SENT)):
        advice = server.advice() if server and is_unknown else ""
        return halt(RunStopped(f"The model {model} cannot be used: {said}{advice}"))
    return ModelError(f"The model {model} failed: {said}")


def _is_overflow(error: dspy.LMError, said: str) -> bool:
    in_words = isinstance(error, dspy.LMInvalidRequestError | dspy.LMServerError) and _OVERFLOW.search(said)
    return isinstance(error, dspy.ContextWindowExceededError) or bool(in_words)


def _is_blocked(error: dspy.LMError) -> bool:
    """Whether the error is one that a content filter gives one problem, and a wrong key or a dead server gives all."""
    return error.status == 403 or isinstance(error, dspy.LMTransportError)


def _blocks_everything(lm: dspy.BaseLM, role: str) -> bool:
    """Whether a harmless request is blocked too. Other problems cannot tell, since a resumed run may have none left."""
    raise_if_halted()
    request = lm15.Request(lm.model, (lm15.Message.user("Say OK."),), config=lm15.Config(max_tokens=16))
    try:
        with dspy.context(usage_tracker=None, callbacks=[], disable_history=True, send_stream=None):
            used = send(lm, request, _PROBE_SECONDS).usage
    except dspy.LMError as error:
        charge(role, FAILED, paid=True, needed=False)
        # A timeout shows nothing: the server may be busy, or our own time may have run out.
        refused = _is_blocked(error) or isinstance(error, dspy.LMAuthError | dspy.LMBillingError)
        return refused and seconds_left() != 0
    usage = Usage(calls=1, prompt_tokens=used.input_tokens or 0, completion_tokens=used.output_tokens or 0)
    charge(role, usage, paid=True, needed=False)
    return False


def without_keys(text: str, lm: dspy.BaseLM) -> str:
    """The text with every key blanked, since servers quote the key that they refuse."""
    server = server_of(lm)
    settings = server.client if server else lm.kwargs
    headers = {**(settings.get("headers") or {}), **(settings.get("extra_headers") or {})}
    keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN")) or "_API_KEY_" in name]
    keys += [word for value in headers.values() for word in str(value).split()[-1:]]  # What follows `Bearer`.
    for key in [*keys, settings.get("api_key")]:
        if isinstance(key, str) and len(key) > 5:  # A shorter one is a dummy, and would garble the words.
            text = text.replace(key, "[key]")
    return without_password(text)
