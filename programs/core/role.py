"""A predictor that picks its model, counts its calls and asks again after an unusable reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from metareason.programs.adapter.plain import PlainAdapter
from metareason.programs.adapter.prompts import Signature, marked
from metareason.programs.adapter.replies import conform
from metareason.programs.core.briefing import BriefedLM, briefing, gives_answer, read_again, typed_signature
from metareason.programs.core.call import Call
from metareason.programs.core.demos import REASONING, demos_for
from metareason.programs.core.examples import ExamplePredict
from metareason.runtime.branches import extend_trace, in_thread, one_problem
from metareason.runtime.budget import charge
from metareason.runtime.calls import MeteredAdapter, MeteredLM, users_adapter
from metareason.runtime.errors import BranchError, CutOffError, InputError
from metareason.runtime.models.profile import profile_of
from metareason.runtime.models.settings import Preferences
from metareason.runtime.scope import scope
from metareason.runtime.usage import Usage
from metareason.signatures.frame import Repeated

# OpenInference's instrumentor looks up each direct subclass of `dspy.Predict` in `dspy`, by its name.
dspy.ExamplePredict = ExamplePredict


@dataclass(frozen=True)
class _Pin:
    """Keeps a role's model through the copying and resetting that optimizers do, and out of its saved state."""

    lm: dspy.BaseLM

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Pin":
        return self


class Role(ExamplePredict):
    """One role of a program.

    It picks the role's model, applies our adapter unless the user set one, gives each sample its own identity in
    the cache, checks the budget and records usage. After its tries it raises `BranchError`.

    The model is the first of: `dspy.context(role_lms={name: lm})`, `assign_models`, `set_lm`, DSPy's own.
    `dspy.context(preferred_temperature=...)` applies to a model whose temperature the user has left to us.

    Args:
        name: What usage, per-role models and optimizers call it.
        signature: Its prompt.
        group: A second name, shared by several roles.
        tries: How often to ask before giving up on an unusable reply.
        retry_cut_off: Whether a cut-off reply, which is costly, is asked for once more. A call may say otherwise.
        reply_tokens: The room that its first try gets, if it needs less than a whole solution. A reply that outruns
            it is used up to its last whole line.
    """

    is_rebuilt_as_such = True

    def __init__(
        self,
        name: str,
        signature: Signature,
        *,
        group: str | None = None,
        tries: int = 3,
        retry_cut_off: bool = True,
        reply_tokens: int | None = None,
    ) -> None:
        super().__init__(signature)
        self.name, self.group, self.tries, self.retry_cut_off = name, group, tries, retry_cut_off
        self.reply_tokens = reply_tokens
        self._pin: _Pin | None = None

    @one_problem()
    def forward(self, **inputs: Any) -> Call:
        options = briefing().options
        lm = inputs.pop("lm", None) or options.get("lm") or self.model
        inputs["config"] = {**(options.get("config") or {}), **inputs.get("config", {})}
        if not isinstance(lm, dspy.BaseLM):
            raise InputError('No model is set. Call dspy.configure(lm=metareason.lm("local")) first.')
        may_be_cut, reminder = inputs.pop("retry_cut_off", self.retry_cut_off), inputs.pop("reminder", "")
        own_temperature = "temperature" in {**self.config, **inputs["config"]}
        preferences = Preferences(None if own_temperature else scope().preferred_temperature, self.reply_tokens)
        ending = reminder
        for _ in range(self.tries):
            try:
                return self._ask(MeteredLM(lm, self.name, preferences, ending), lm=lm, **inputs)
            except CutOffError as error:
                if not may_be_cut:
                    raise
                may_be_cut, failure, advice = False, str(error), "Keep your reply brief."
            except AdapterParseError as error:
                failure = f"the {self.name}'s reply was unusable: {error.__cause__ or 'it could not be parsed'}"
                advice = "Reply exactly in the form that is asked for."
            # Asked again unchanged, a greedy model would give the same reply.
            preferences = Preferences(preferences.temperature or None)
            ending = f"{reminder}\n{advice}".strip()
        raise BranchError(failure)

    def _ask(self, metered: MeteredLM, **inputs: Any) -> Call:
        adapter = _RoleAdapter(users_adapter() or PlainAdapter(), metered, shows_nearest=self.examples is not None)
        with dspy.context(adapter=adapter, trace=None):
            call = Call(**super().forward(**inputs))
        call.role = self.name
        if metered.reply:
            call.thinking, call.logprob = metered.reply.thinking, metered.reply.logprob
        call.arguments = {name: inputs[name] for name in self.signature.input_fields if name in inputs}
        extend_trace([(self, dict(call.arguments), call)])
        return call

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await in_thread(type(self).forward, self, **inputs)

    @property
    def model(self) -> dspy.BaseLM | None:
        """The model that this role calls."""
        given, pinned = scope().role_lms, self._pin.lm if self._pin else None
        return given.get(self.name) or given.get(self.group or "") or pinned or self.lm or dspy.settings.lm


class _RoleAdapter(MeteredAdapter):
    """Makes one call of a role: fits its prompt to the task, and holds the outputs to the bounds of that call."""

    def __init__(self, adapter: dspy.Adapter, metered: MeteredLM, shows_nearest: bool) -> None:
        super().__init__(adapter)
        self._metered, self._shows_nearest = metered, shows_nearest

    def __call__(self, lm: dspy.BaseLM, *args: Any, **call: Any) -> list[dict[str, Any]]:
        task, signature, inputs = briefing().task, call["signature"], call["inputs"]
        call["demos"] = demos_for(signature, call["demos"], briefing())
        if task and gives_answer(signature):
            is_ours = isinstance(self.chosen, PlainAdapter)
            shown = all(demo["working"].startswith(REASONING) for demo in call["demos"])
            reasons = is_ours and shown and "reasoning" not in task.outputs and not profile_of(lm).thinks
            call["signature"] = typed_signature(signature, signature.instructions, verbatim=is_ours, reasons=reasons)
            if marked(signature.input_fields, Repeated):
                call["inputs"] = inputs | {"problem": read_again(inputs["problem"])}
        model: Any = self._metered
        if task:
            # The nearest examples already name the likely choices just before the input.
            choices_last = profile_of(lm).choices_last and not self._shows_nearest
            model = BriefedLM(model, task, gives_answer(signature), choices_last)
        replies = self.call(model, *args, **call)
        try:
            return [conform(call["signature"], call["inputs"], outputs) for outputs in replies]
        except ValueError as error:
            charge(self._metered.role, Usage(unparsable=1), paid=self._metered.paid)
            raise AdapterParseError(type(self.chosen).__name__, call["signature"], str(replies), str(error)) from error


def roles(program: dspy.Module) -> list[Role]:
    """Every role of a program, those of compiled parts included."""
    return [module for _, module in program.named_sub_modules() if isinstance(module, Role)]


def roles_named(program: dspy.Module, name: str) -> list[Role]:
    """The roles with this name or group. Raises `InputError` if there are none."""
    every = roles(program)
    found = [role for role in every if name.lower().replace("-", "_") in (role.name, role.group)]
    if not found:
        known = dict.fromkeys(key for role in every for key in (role.name, role.group) if key)
        raise InputError(f"{type(program).__name__} has no role {name!r}. Its roles are {', '.join(known)}.")
    return found


def assign_models(program: dspy.Module, models: Mapping[str, dspy.BaseLM]) -> None:
    """Give some of a program's roles their own model. A role's own name beats its group's."""
    named = {name: roles_named(program, name) for name in models}
    for name in sorted(named, key=lambda name: -len(named[name])):
        if not isinstance(models[name], dspy.BaseLM):
            raise InputError(f"The model of {name!r} must be a dspy.LM, such as metareason.lm(NAME).")
        for role in named[name]:
            role._pin = _Pin(models[name])
