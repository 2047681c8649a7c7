"""Reading the metadata of a GGUF file. `gguf.GGUFReader` takes seconds over the vocabulary."""

import mmap
import struct
from pathlib import Path
from typing import Any

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9


def read_metadata(path: Path) -> dict[str, Any]:
    """The file's keys and values, with None for arrays. A damaged file has none; llama.cpp reports it on loading."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            *_, count = _unpack(data, "4sIQQ")
            return {_value(data, _STRING): _value(data, *_unpack(data, "I")) for _ in range(count)}
        except (struct.error, KeyError, OverflowError, ValueError, RecursionError):
            return {}


def _value(data: mmap.mmap, kind: int) -> Any:
    if kind == _STRING:
        return data.read(*_unpack(data, "Q")).decode(errors="replace")
    if kind == _ARRAY:
        kind, count = _unpack(data, "IQ")
        if kind in _NUMBERS:
            data.seek(count * struct.calcsize(_NUMBERS[kind]), 1)
        else:
            for _ in range(count):
                _value(data, kind)
        return None
    return _unpack(data, _NUMBERS[kind])[0]


def _unpack(data: mmap.mmap, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))
