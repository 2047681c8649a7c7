"""Making sure that a file which a command writes takes the place of nothing that the user needs."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from metareason.runtime.errors import InputError


class Output(NamedTuple):
    """A file that a command is asked to write.

    Attributes:
        name: As the user gave it, or None if they did not ask for it.
        kind: What it is, such as "a saved program".
        read: Reads a file of that kind. For any other it raises `InputError` or returns False.
    """

    name: str | Path | None
    kind: str
    read: Callable[[Path], object]


def check_outputs(outputs: Mapping[str, Output], inputs: Iterable[str] = ()) -> None:
    """Raise `InputError` unless each flag's file can be written, and is new or an earlier file of the same kind."""
    taken = {_identity(Path(name).expanduser()): "one of the command's inputs" for name in inputs}
    for flag, (name, kind, read) in outputs.items():
        if name is None:
            continue
        path = Path(os.path.realpath(Path(name).expanduser()))
        folder = next(parent for parent in path.parents if parent.exists())
        if (path.exists() and not path.is_file()) or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{flag} needs a file that can be written, and {str(name)!r} is not one.")
        if _identity(path) in taken:
            raise InputError(f"{flag} would overwrite {taken[_identity(path)]}, {name}. Give it another name.")
        if has_content(path) and not _reads(read, path):
            raise InputError(f"{flag} would overwrite {name}, which is not {kind}. Give it another name.")
        taken[_identity(path)] = f"the file of {flag}"


def has_content(path: Path) -> bool:
    """Whether there is a file with something to lose."""
    return path.is_file() and path.stat().st_size > 0


def write_keeping_earlier(path: Path, write: Callable[[Path], None]) -> Path | None:
    """Write a file. If that replaces other content, return the numbered copy in which that is kept."""
    if not has_content(path):
        write(path)
        return None
    numbered = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
    copy = next(name for name in numbered if not os.path.lexists(name))
    shutil.copy2(path, copy)
    write(path)
    if copy.read_bytes() != path.read_bytes():
        return copy
    copy.unlink()
    return None


def _identity(path: Path) -> object:
    """What two names of one file share."""
    return (path.stat().st_dev, path.stat().st_ino) if os.path.exists(path) else os.path.realpath(path)


def _reads(read: Callable[[Path], object], path: Path) -> bool:
    try:
        return read(path) is not False
    except InputError:
        return False
