"""Reading a file up to a limit, and writing one whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from metareason.runtime.errors import InputError


def read_limited(path: str | Path, kind: str, limit: int) -> bytes:
    """The bytes of a user's file. Raises `InputError`, which names its `kind`, if it is unreadable or too large."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"The {kind} {path} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise InputError(f"The {kind} {path} is over the limit of {limit:,} bytes.")
    return content


@contextmanager
def whole_file(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """A file that replaces `path` in one step when the block ends, so that a crash or a full disk leaves the old one.

    It takes bytes, or text if it has an `encoding`. A link is replaced and not followed. Raises `OSError`.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("x", encoding=encoding, errors="replace", newline="") if encoding else draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
