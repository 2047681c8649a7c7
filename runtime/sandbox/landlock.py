"""Landlock: only the given paths can be read, and none can be written or executed."""

import os
import stat
import struct
from collections.abc import Iterable

from .libc import syscall

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
# How many kinds of file access each version of Landlock knows. Versions from 5 on know 16 or more.
_KINDS = {1: 13, 2: 14, 3: 15, 4: 15}


def restrict(readable: Iterable[str]) -> None:
    """Restrict the calling thread. Raises OSError where the kernel has no Landlock."""
    version = syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)
    handled = struct.pack("Q", (1 << _KINDS.get(version, 16)) - 1)
    ruleset = syscall(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for path in readable:
            _allow(ruleset, path)
        syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str) -> None:
    try:
        place = os.open(path, os.O_PATH)
    except OSError:
        return  # What is gone or out of reach needs no rule.
    try:
        access = _READ_FILE | (_READ_DIR if stat.S_ISDIR(os.fstat(place).st_mode) else 0)
        syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, place), 0)
    finally:
        os.close(place)
