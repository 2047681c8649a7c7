"""A predictor's call to a model: what stands between an adapter and `sending.complete`."""

from dataclasses import replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.branches import in_thread, in_turn
from metareason.runtime.budget import charge, run_out_of_tokens
from metareason.runtime.errors import CutOffError
from metareason.runtime.failures import meaning
from metareason.runtime.models.profile import profile_of
from metareason.runtime.models.replies import Reply
from metareason.runtime.models.settings import Preferences
from metareason.runtime.scope import scope
from metareason.runtime.sending import complete, with_client_settings
from metareason.runtime.usage import Usage, cut_off_advice


class MeteredLM:
    """Stands in for a model while an adapter calls it for a role. It raises our errors, and never gives a cut reply.

    Attributes:
        reply: The last reply, with the thinking that the adapter is not shown.
        paid: Whether that reply was paid for, or came from the cache.
    """

    def __init__(self, lm: dspy.BaseLM, role: str, preferences: Preferences | None = None, reminder: str = "") -> None:
        self._lm, self.role, self._preferences, self._reminder = lm, role, preferences, reminder
        self.reply: Reply | None = None
        self.paid = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def __call__(self, request: lm15.Request, **options: Any) -> lm15.Response:
        request = _with_ending(request, self._reminder, scope().attached)
        with in_turn():  # A failure that stops the run must do so before the next request takes this place.
            try:
                self.reply, self.paid = complete(self._lm, request, options, self.role, self._preferences)
            except dspy.LMError as error:
                raise meaning(error, with_client_settings(self._lm, options), self.role) from None
        if self.reply.reached("budget"):
            run_out_of_tokens()
        if self.reply.cut_off:
            raise CutOffError(f"the {self.role}'s reply was cut off {self._where_cut(self.reply)}")
        return self.reply.for_adapter()

    def _where_cut(self, reply: Reply) -> str:
        if not reply.too_long:
            return "by the provider"
        where, room = "the limit on its length", "more room with --max-tokens"
        if reply.ended_by_server:
            setting = profile_of(self._lm).context_setting
            where = "the end of the model's context, or its server's own limit"
            room = f"a larger context with {setting}" if setting else "a larger context"
        when = " while it was still thinking" if reply.thought and not reply.text else ""
        advice = cut_off_advice(Usage(cut_off=1, reasoning_tokens=reply.reasoning_tokens), room)
        return f"at {where}{when}. {advice.rstrip('.')}"


def users_adapter() -> dspy.Adapter | None:
    """The adapter that the user has set in DSPy, if any, without our metering around it."""
    adapter = dspy.settings.adapter
    return adapter.chosen if isinstance(adapter, MeteredAdapter) else adapter


class MeteredAdapter:
    """Meters every call that an adapter makes.

    Roles do this for themselves. Set as DSPy's adapter, it also meters plain `dspy.Predict` calls.

    Attributes:
        chosen: The adapter that the user set, if any.
    """

    def __init__(self, adapter: dspy.Adapter | None, role: str = "other") -> None:
        self.chosen: dspy.Adapter | None = adapter.chosen if isinstance(adapter, MeteredAdapter) else adapter
        self._adapter = self.chosen or dspy.XMLAdapter(use_native_function_calling=True)
        self._role = role

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_adapter"), name)

    def __call__(self, lm: dspy.BaseLM, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return self.call(MeteredLM(lm, self._role), *args, **kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return await in_thread(self, *args, **kwargs)

    def call(self, metered: MeteredLM, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        """Call the adapter with a `MeteredLM` that the caller wants to look at afterwards."""
        try:
            return self._adapter(metered, *args, **kwargs)
        except dspy.AdapterParseError:
            charge(metered.role, Usage(unparsable=1), paid=metered.paid)
            raise


def _with_ending(request: lm15.Request, reminder: str, attached: tuple[Any, ...]) -> lm15.Request:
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
