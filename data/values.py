"""Reading a cell as a value of the type that a program's field declares."""

import datetime
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from metareason.data.cells import as_json
from metareason.data.nested import structured
from metareason.data.numbers import plain_number
from metareason.runtime.errors import InputError

ATTACHMENT_MARK = "CUSTOM-TYPE-START-IDENTIFIER"
"""In any text, DSPy takes what follows this mark for an attachment, which may name a URL or a local file."""


class FieldType:
    """The type of one input or output.

    Attributes:
        is_text: Whether any text is a value of it, so that a cell is taken as it stands.
        is_number: Whether its values are all numbers.
        may_be_none: Whether None is a value of it.
    """

    def __init__(self, name: str, field: FieldInfo) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
        except PydanticUserError:
            raise InputError(f"The field {name} is a {field.annotation}, which no text can stand for.") from None
        members = list(_members(field.annotation))
        kinds = [member for member in members if member is not NoneType]
        self.is_text = kinds in ([str], [Any])
        self.is_number = all(kind in (int, float, Decimal) for kind in kinds)
        self.may_be_none = NoneType in members
        self._is_date = all(kind in (datetime.date, datetime.datetime) for kind in kinds)
        self._options = [option for kind in kinds for option in _options(kind)]

    def read(self, text: str, place: str, decimal_mark: str | None = ".") -> Any:
        """The value that a text spells, or an `InputError` that begins with its `place`.

        `decimal_mark` is that of the text's file, or None if the file does not show which it has.
        """
        if ATTACHMENT_MARK in text:
            raise InputError(f"{place} holds {ATTACHMENT_MARK}, which DSPy would take for an attached file.")
        try:
            value = self._validate(plain_number(text, decimal_mark) if self.is_number else text)
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError("it is not a finite number")
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"] + (f" (at {'.'.join(map(str, fault['loc'])):.100})" if fault["loc"] else "")
            if fault["type"].endswith("_type") and not fault["loc"] and not self.is_number:
                reason += ". Write a list or an object as JSON"
            raise InputError(f"{place} cannot be {text!r:.60}: {reason}.") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{place} cannot be {text!r:.60}: {error}.") from None
        return value

    def _validate(self, text: str) -> Any:
        if self.is_text:
            return self._adapter.validate_python(text)
        if self._is_date and not re.match(r"\d{4}-|null$|None$", text):  # Pydantic takes a number for a Unix time.
            raise ValueError("write a date as in 2024-01-31")
        if isinstance(nested := structured(text), list | dict):
            try:
                return self._adapter.validate_json(as_json(nested))
            except ValidationError as error:
                with suppress(ValidationError):  # It may be text that only looks like JSON, as code does.
                    return self._adapter.validate_python(text)
                raise error from None
        alike = [option for option in self._options if str(option).casefold() == text.casefold()]
        if len(alike) == 1:
            return self._adapter.validate_python(alike[0])
        try:
            return self._adapter.validate_python(text)
        except ValidationError:
            if self.may_be_none and text in ("null", "None"):
                return None
            raise


def _members(annotation: Any) -> Iterator[Any]:
    """The types that a union joins, or else the type itself."""
    if get_origin(annotation) is Annotated:
        yield from _members(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation


def _options(kind: Any) -> list[Any]:
    """The values of a `Literal` or an enumeration."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [member.value for member in kind]
    return list(get_args(kind)) if get_origin(kind) is Literal else []
