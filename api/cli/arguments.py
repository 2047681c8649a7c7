"""Reading the values of options."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    pass


def positive(kind: type[int] | type[float]) -> Callable[[str], Any]:
    """An argument type for numbers above 0."""

    def number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def pairs(option: str, given: Iterable[str]) -> dict[str, str]:
    for pair in given:
        if not re.match(r"[^=]+=", pair):
            raise InputError(f"{option} takes NAME=VALUE, and {pair!r} is not that.")
    return {name.strip(): value.strip() for name, _, value in (pair.partition("=") for pair in given)}
