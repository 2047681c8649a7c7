"""A predictor that knows about calls, so that `forward` need not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from metareason.programs.adapter import PlainAdapter
from metareason.programs.prompts import Signature
from metareason.programs.replies import conform
from metareason.runtime.branches import in_thread, one_problem
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.errors import BranchError, CutOffError, InputError
from metareason.runtime.models import temperature_is_ours


@dataclass(frozen=True)
class _Pin:
    """Keeps a role's model through the copying and resetting that optimizers do, and out of its saved state."""

    lm: dspy.BaseLM

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Pin":
        return self


class Role(dspy.Predict):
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
        retry_cut_off: Whether a cut-off reply, which is dear, is asked for once more. A call may say otherwise.
    """

    def __init__(
        self, name: str, signature: Signature, *, group: str | None = None, tries: int = 3, retry_cut_off: bool = True
    ) -> None:
        super().__init__(signature)
        self.name, self.group, self.tries, self.retry_cut_off = name, group, tries, retry_cut_off
        self._pin: _Pin | None = None

    def forward(self, **inputs: Any) -> dspy.Prediction:
        given = dspy.settings.get("role_lms", {})
        lm = inputs.pop("lm", None) or given.get(self.name) or given.get(self.group) or self.model
        if not isinstance(lm, dspy.BaseLM):
            raise InputError('No model is set. Call dspy.configure(lm=metareason.lm("local")) first.')
        config = own = inputs.pop("config", {})
        if (preferred := dspy.settings.get("preferred_temperature")) is not None and temperature_is_ours(lm):
            config = {"temperature": preferred, **self.config, **own}
        chosen = MeteredAdapter(dspy.settings.adapter).chosen if dspy.settings.adapter else None
        may_be_cut = inputs.pop("retry_cut_off", self.retry_cut_off)
        with one_problem(), dspy.context(adapter=MeteredAdapter(_Conforming(chosen or PlainAdapter()), self.name)):
            for _ in range(self.tries):
                try:
                    return super().forward(lm=lm, config=config, **inputs)
                except CutOffError as error:
                    if not may_be_cut:
                        raise
                    may_be_cut, failure = False, str(error)
                except AdapterParseError as error:
                    failure = f"the {self.name}'s reply was unusable: {error.__cause__ or 'it could not be parsed'}"
                if preferred == 0:  # The same reply would come again.
                    config = own
        raise BranchError(failure)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await in_thread(type(self).forward, self, **inputs)

    @property
    def model(self) -> dspy.BaseLM | None:
        """The model that this role calls."""
        return (self._pin.lm if self._pin else None) or self.lm or dspy.settings.lm


class _Conforming:
    """Holds any adapter's outputs to the bounds of the call, before they reach the trace."""

    def __init__(self, adapter: dspy.Adapter) -> None:
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_adapter"), name)

    def format_field_with_value(self, values: Mapping[Any, Any], **options: Any) -> str:
        """DSPy's `DummyLM` has the adapter write its replies. Ours has no such method, but it reads tags."""
        if hasattr(self._adapter, "format_field_with_value"):
            return self._adapter.format_field_with_value(values, **options)
        tags = []
        for field, value in values.items():
            text = "".join(f"<item>{item}</item>" for item in value) if isinstance(value, list) else value
            tags.append(f"<{field.name}>{text}</{field.name}>")
        return "\n".join(tags)

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Signature, demos: Any, inputs: Any) -> list[dict[str, Any]]:
        replies = self._adapter(lm, lm_kwargs=lm_kwargs, signature=signature, demos=demos, inputs=inputs)
        try:
            return [conform(signature, inputs, outputs) for outputs in replies]
        except ValueError as error:
            raise AdapterParseError(type(self._adapter).__name__, signature, str(replies), str(error)) from error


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
