"""What the host and a program say to each other: lines of JSON. The program's are marked, among its output."""

import dataclasses
import json
import operator
from typing import Any

MARK = b"\x00\x1emetareason\x1e"
MAX_ERROR = 500


def encode(message: object) -> bytes:
    return json.dumps(message, default=_plain).encode() + b"\n"


def _plain(value: Any) -> object:
    """The nearest JSON for NumPy values, SymPy integers, sets and records. Anything else goes as its text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__index__"):
        return operator.index(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, tuple | range) else str(value)


def shorten(text: str, limit: int = MAX_ERROR) -> str:
    """One line of at most `limit` characters, which can be encoded."""
    text = " ".join(text.encode(errors="backslashreplace").decode().split())
    return text if len(text) <= limit else text[: limit - 3] + "..."
