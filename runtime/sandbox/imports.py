"""Imports for a program that may open no file at all, as on kernels without Landlock: the host reads for it."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path

# Compiled modules cannot be handed over, so these, which bring in the ones that maths needs, are loaded beforehand.
_PRELOADED = (
    "array bisect cmath csv datetime decimal fractions hashlib heapq pickle queue statistics unicodedata "
    "numpy.fft numpy.linalg numpy.random"
)


def preload() -> None:
    for name in _PRELOADED.split():
        with contextlib.suppress(ImportError):  # Python can be built without some of them.
            importlib.import_module(name)


def read_module(path: str, readable: Sequence[str]) -> str | None:
    """In the host: the bytes, as Latin-1, of a module among Python's own files. None for any other file."""
    with contextlib.suppress(OSError, ValueError):
        file = Path(os.path.realpath(path, strict=True))
        if file.suffix in (".py", ".pyc") and any(map(file.is_relative_to, readable)) and file.is_file():
            return file.read_bytes().decode("latin-1")
    return None


def import_through(read: Callable[[str], str | None]) -> None:
    """In the program's process: find modules without listing folders, and get their bytes from `read`."""

    class Loader(SourceFileLoader):
        def get_data(self, path: str) -> bytes:
            data = read(path)
            if data is None:
                raise PermissionError(f"{path} cannot be read")
            return data.encode("latin-1")

    class Finder:
        def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
            for folder in sys.path if path is None else path:
                stem = os.path.join(folder, name.rpartition(".")[2])
                for file in filter(os.path.isfile, (os.path.join(stem, "__init__.py"), stem + ".py")):
                    return importlib.util.spec_from_file_location(name, file, loader=Loader(name, file))
            return None

    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), Finder())
