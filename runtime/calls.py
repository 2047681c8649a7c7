"""One metered call to a model: the budget, the sample's identity, what the reply teaches, and the charge."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import dspy
from dspy import lm15
from dspy.lm15 import Request, Response

from metareason.runtime.branches import sample_id
from metareason.runtime.budget import (
    active_meters,
    admit,
    charge,
    count_request,
    raise_if_halted,
    raise_if_spent,
    run_out_of_tokens,
    seconds_left,
)
from metareason.runtime.dspy_compat import estimate_cost, hide_truncation_warning, route, share_cache_connections
from metareason.runtime.errors import ContextError, CutOffError, NoPriceError
from metareason.runtime.models.lessons import learn, lessons_of, server_of
from metareason.runtime.models.profile import ModelProfile, declared_profile, profile_of
from metareason.runtime.models.replies import Reply, read_reply
from metareason.runtime.models.server import is_served
from metareason.runtime.models.settings import Fitted, Wishes, after_refusal, fit, prompt_text, prompt_tokens, spelled
from metareason.runtime.scope import scope
from metareason.runtime.sending import (
    FAILED,
    NEVER_SENT,
    forget,
    meaning,
    send,
    with_client_settings,
    without_keys,
    words_of,
)
from metareason.runtime.usage import Usage, cut_off_advice

__all__ = ["MeteredAdapter", "MeteredLM", "Wishes", "meaning", "price", "without_keys"]

_SMALLEST_CONTEXT = 500
# A word with the mark before it, three digits, or a run of marks. Tokenizers split a text at least this finely.
_PIECE = re.compile(r"(?:[^\w\s]|_)?[^\W\d_]+(?:'\w+)?|\d{1,3}|(?:[^\w\s]|_)+")


class _Exchange(NamedTuple):
    fitted: Fitted
    reply: Reply
    paid: bool


class MeteredLM:
    """Stands in for a model while an adapter calls it on behalf of a role.

    Attributes:
        thinking: What the model thought before its last reply. The reply's text is without it.
        logprob: The mean log-probability of that reply's tokens, if the server gave it.
    """

    def __init__(self, lm: dspy.BaseLM, role: str, wishes: Wishes) -> None:
        self.__wrapped__ = self._lm = lm
        self.role, self._wishes = role, wishes
        self.paid = False
        self.thinking = ""
        self.logprob: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def __call__(self, request: Request, **options: Any) -> Response:
        self._lm = with_client_settings(self._lm, options)
        request = _with_ending(request, self._wishes.reminder, scope().attached)
        sample = options["rollout_id"] = self._sample(request, options.get("rollout_id"))
        if not scope().cache:
            options["cache"] = False
        if request.config.seed is not None:  # Or every sample would be the same one.
            seed = (request.config.seed + zlib.crc32(sample.encode())) % 2**31
            request = replace(request, config=replace(request.config, seed=seed))
        if self._lm.cache:
            share_cache_connections()
        self._tracker = dspy.settings.usage_tracker
        with _in_turn(), dspy.context(usage_tracker=self):
            admit()
            exchange = self._settled(request, options)
        sent = exchange.fitted.request
        count_request(prompt_text(sent), greedy=sent.config.temperature == 0)
        self.paid, self.thinking, self.logprob = exchange.paid, exchange.reply.thinking, exchange.reply.logprob
        return self._usable(exchange).for_adapter()

    def add_usage(self, model: str, usage: dict[str, Any]) -> None:
        """DSPy tells its usage tracker only of replies that were not cached, which is how we know what was paid."""
        self.paid = True
        if self._tracker:
            self._tracker.add_usage(model, usage)

    def _settled(self, request: Request, options: dict[str, Any]) -> _Exchange:
        """The reply to the request as it is asked once we know whether the model thinks.

        A reply that was asked for otherwise is set aside even if it is whole, so that the result and its `usage` do
        not depend on which request came first.
        """
        lm, profile = self._lm, profile_of(self._lm)
        first = self._exchange(request, profile, options)
        if profile.thinks or not profile.learns:
            return first
        thinking = replace(profile, thinks=True)
        if first.reply.thought:
            self._learn_thinking()
        elif profile.thinks is not None or not _ran_out(first):
            if profile.thinks is None and not first.reply.cut_off:
                learn(lm, thinks=False)
            return first
        if first.fitted.limited_by == "budget":  # A second request could spend it all again.
            return first
        # Thinking whose tag the template opened looks like any other text until it ends, so a doubt is tried too.
        if fit(request, lm, thinking, self._wishes).request == first.fitted.request:
            return first
        spare = first
        try:
            raise_if_halted()
            second = self._exchange(request, thinking, options, known=first.reply.thought)
            if first.reply.thought or second.reply.thought:
                self._learn_thinking()
                return second
            learn(lm, thinks=False)
            spare = second
            return first
        finally:
            charge(self.role, self._usage(spare, cut_off=False), paid=spare.paid, needed=False)

    def _learn_thinking(self) -> None:
        told_not_to = self._lm.kwargs.get("reasoning_effort") == "none"
        learn(self._lm, "thinks although thinking is off, so it is given room to." if told_not_to else "", thinks=True)

    def _exchange(
        self, request: Request, profile: ModelProfile, options: dict[str, Any], *, known: bool = True
    ) -> _Exchange:
        """Send the request, and again without each setting of ours that is refused."""
        lm, fitted = self._lm, fit(request, self._lm, profile, self._wishes)
        while True:
            self.paid, sent = False, spelled(fitted.request, lm)
            try:
                response = send(lm, sent, self.role, options)
                break
            except dspy.LMError as error:
                mended = None
                try:
                    if isinstance(error, dspy.LMInvalidRequestError | dspy.LMUnsupportedFeatureError):
                        mended = after_refusal(words_of(error, lm), fitted, sent, lm)
                finally:
                    if not isinstance(error, NEVER_SENT):
                        charge(self.role, FAILED, paid=True, needed=mended is None)
                if mended is None:
                    raise meaning(error, lm, self.role) from None
                fitted = mended
        reply = read_reply(response, prompt_text(sent), thinks=known and bool(profile.thinks))
        exchange = _Exchange(fitted, reply, self.paid)
        if lessons_of(lm).server is not None and _was_shortened(sent, response, profile):
            forget(lm, sent, options)
            charge(self.role, self._usage(exchange, cut_off=False), paid=exchange.paid)
            cure = "Give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            learn(lm, f"has its long prompts cut short by the server. {cure}", refused="long prompts")
            raise ContextError(f"the {self.role}'s prompt outgrew the model's context, and the server cut it. {cure}")
        return exchange

    def _usable(self, exchange: _Exchange) -> Reply:
        """Charge for the reply, and raise if it cannot be used."""
        fitted, reply, paid = exchange
        lines = reply.text.rpartition("\n")[0] if reply.too_long and fitted.limited_by == "role" else ""
        usage = self._usage(exchange, cut_off=reply.cut_off and not lines.strip())
        charge(self.role, usage, paid=paid)
        if usage.cost is None and any(meter.budget.dollars for meter in active_meters()):
            raise NoPriceError(f"No price is known for {self._lm.model}. Give one with --price, or limit the tokens.")
        if not usage.cut_off:
            return replace(reply, text=lines) if lines else reply
        cut = f"the {self.role}'s reply was cut off"
        if not reply.too_long:
            raise CutOffError(f"{cut} by the provider")
        if fitted.limited_by == "budget":
            run_out_of_tokens()
        when = " while it was still thinking" if reply.thought and not reply.text else ""
        by_server = _ended_by_server(exchange)
        where = "the end of the model's context, or its server's own limit" if by_server else "the limit on its length"
        raise CutOffError(f"{cut} at {where}{when}. {cut_off_advice(usage, by_server=by_server)}".rstrip("."))

    def _sample(self, request: Request, given: Any) -> str:
        # Optimizers vary the model's own rollout id to get fresh samples. DSPy's cache ignores the server's address.
        own = [given, self._lm.kwargs.get("rollout_id"), getattr(dspy.settings.lm, "kwargs", {}).get("rollout_id")]
        own += [] if scope().seed is None else [scope().seed]
        prompt = hash((request.model, str(request.system), *(message.text for message in request.messages)))
        return f"{own}/{zlib.crc32(server_of(self._lm).encode())}/{sample_id(prompt)}"

    def _usage(self, exchange: _Exchange, *, cut_off: bool) -> Usage:
        reply, counted = exchange.reply, exchange.reply.response.usage
        prompt = prompt_tokens(exchange.fitted.request) if counted.input_tokens is None else counted.input_tokens
        return Usage(
            calls=1,
            prompt_tokens=prompt,
            completion_tokens=reply.completion_tokens,
            reasoning_tokens=reply.reasoning_tokens,
            cached_tokens=counted.cache_read_tokens or 0,
            cost=_set_price(self._lm, prompt, reply.completion_tokens) or price(self._lm, reply.response),
            cut_off=cut_off,
            models=[reply.response.model],
        )


# We report a cut-off reply ourselves, and only if it was lost.
hide_truncation_warning(when=lambda: isinstance(dspy.settings.usage_tracker, MeteredLM))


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
        except dspy.AdapterParseError:
            charge(metered.role, Usage(unparsable=1), paid=metered.paid)
            raise


@contextmanager
def _in_turn() -> Iterator[None]:
    """Hold a place among the requests in flight. Waiting for one ends at a limit on seconds."""
    gate = scope().gate
    while gate and not gate.acquire(timeout=seconds_left()):
        raise_if_spent("seconds")
    try:
        yield
    finally:
        if gate:
            gate.release()


def _with_ending(request: Request, reminder: str, attached: tuple[Any, ...]) -> Request:
    """The request with these words, and the problem's images or files, after the last thing that it asks."""
    if not (reminder or attached):
        return request
    messages = list(request.messages)
    last = max(place for place, message in enumerate(messages) if message.role == "user")
    parts = list(messages[last].parts)
    if reminder:
        before = parts.pop().text if parts[-1].type == "text" else ""
        parts.append(lm15.TextPart(f"{before}\n\n{reminder}"))
    messages[last] = lm15.Message.user([*parts, *attached])
    return replace(request, messages=tuple(messages))


def _ran_out(exchange: _Exchange) -> bool:
    """Whether the reply used all of a limit that we are free to raise."""
    fitted, reply, _ = exchange
    ours = "max_tokens" in fitted.ours and fitted.limited_by != "budget"
    return ours and reply.too_long and reply.completion_tokens >= (fitted.request.config.max_tokens or 0)


def _ended_by_server(exchange: _Exchange) -> bool:
    """Whether a reply that was too long ended before any limit that we sent. Some counts miss a few tokens."""
    limit, counted = exchange.fitted.request.config.max_tokens, exchange.reply.response.usage.output_tokens
    return limit is None or (counted is not None and counted < 0.95 * limit)


def _was_shortened(request: Request, response: Response, profile: ModelProfile) -> bool:
    """Whether the server read only part of the prompt. Ollama says so only by the count of its tokens."""
    counted = response.usage.input_tokens or 0
    if counted < _SMALLEST_CONTEXT:
        return False
    text = prompt_text(request)
    words = len(text.split())
    if counted.bit_count() == 1 or (counted + 1).bit_count() == 1:  # The size of a context.
        return counted < (len(_PIECE.findall(text)) if profile.cuts_prompts else words)
    return counted < 0.9 * words


def price(lm: dspy.BaseLM, response: Response) -> float | None:
    """What a reply costs in dollars, at the user's price or else the list price. None if neither is known."""
    if declared_profile(lm).price:
        return _set_price(lm, response.usage.input_tokens or 0, response.usage.output_tokens or 0)
    if is_served(lm) or not isinstance(lm.engine, str):
        return 0.0 if getattr(lm.engine, "free", False) else None
    provider, model = route(lm)
    return estimate_cost(response, provider=provider, requested_model=model)[0]


def _set_price(lm: dspy.BaseLM, prompt: int, completion: int) -> float | None:
    rates = declared_profile(lm).price
    return (rates[0] * prompt + rates[1] * completion) / 1e6 if rates else None
