"""Checking a module's settings, and remembering them so that it can be saved."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import dspy
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from metareason.programs.core.role import assign_models
from metareason.runtime.errors import InputError

Count = Annotated[int, Field(ge=1, le=1000)]
CountOrZero = Annotated[int, Field(ge=0, le=1000)]
Method = TypeVar("Method", bound=Callable[..., Any])


def _split_at_commas(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_split_at_commas)]


class Common(TypedDict, total=False):
    """The settings that every module takes: a model per role, limits, when to abstain, and your own signature.

    `checks=False` switches off the checks of working, so that no step is refuted or corrected.
    """

    models: Mapping[str, Any] | None
    budget_calls: int | None
    budget_tokens: int | None
    budget_dollars: float | None
    budget_seconds: float | None
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None
    checks: bool | None
    signature: Any


def configured(init: Method) -> Method:
    """Check a constructor's arguments against their types, reading text such as `"4"` too, and remember them.

    A DSPy signature may come first, as `dspy.ChainOfThought` takes it.
    """
    signature = inspect.signature(init)

    @functools.wraps(init)
    def build(self: Any, *args: Any, **kwargs: Any) -> None:
        checks = _checks(init)
        if args and _is_signature(args[0]):
            if "signature" in kwargs:
                raise InputError(f"{type(self).__name__} was given two signatures.")
            kwargs["signature"], args = args[0], args[1:]
        for name in kwargs.keys() - checks.keys():
            raise InputError(f"{type(self).__name__} has no setting {name!r}. It has {', '.join(checks)}.")
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        _, *named = bound.arguments.items()
        values = {name: value for name, value in named if name != "common"} | bound.arguments.get("common", {})
        values = {name: _checked(init, name, value) for name, value in values.items()}
        # A constructor may replace a value with what it stands for, such as a preset's number.
        self.settings = settings = {name: value for name, value in values.items() if name not in ("models", "tools")}
        init(self, **values)
        self.is_built = True
        self.settings = settings | ({"signature": self.interface.stored} if self.interface else {})
        assign_models(self, values.get("models") or {})

    return cast(Method, build)


def assigned_setting(kind: type, name: str, value: Any) -> Any:
    """The checked value for an attribute of a class that is one of its settings. Other values are returned as given."""
    constructors = (vars(each).get("__init__") for each in kind.__mro__)
    init = next((each.__wrapped__ for each in constructors if each and hasattr(each, "__wrapped__")), None)
    return _checked(init, name, value) if init and name in _checks(init) else value


def _checked(init: Callable[..., Any], name: str, value: Any) -> Any:
    try:
        return _checks(init)[name].validate_python(value)
    except ValidationError as error:
        raise InputError(f"The setting {name} cannot be {value!r}: {error.errors()[0]['msg']}.") from None


def _is_signature(value: Any) -> bool:
    if isinstance(value, str):
        return "->" in value and not value.endswith(".md")  # The first setting may be a file of methodologies.
    return isinstance(value, type) and issubclass(value, dspy.Signature)


@functools.cache
def _checks(init: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(init, include_extras=True) | get_type_hints(Common)
    config = ConfigDict(arbitrary_types_allowed=True)
    return {name: TypeAdapter(hint, config=config) for name, hint in hints.items() if name not in ("return", "common")}
