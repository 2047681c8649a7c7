"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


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
