"""A seccomp allow-list, assembled here because the bindings for it need the system's libseccomp."""

import ctypes
import errno
import os
import struct
import sys

from .libc import syscall

# Each pair is (x86_64, aarch64). None marks a call that the machine does not have.
_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_SECCOMP = (317, 277)
_FCNTL = (72, 25)
_OPEN = (2, None)
_OPENAT = (257, 56)
_ALLOWED = {
    # Descriptors that are already open.
    "read": (0, 63),
    "write": (1, 64),
    "readv": (19, 65),
    "writev": (20, 66),
    "pread64": (17, 67),
    "lseek": (8, 62),
    "close": (3, 57),
    "dup": (32, 23),
    "dup2": (33, None),
    "dup3": (292, 24),
    "fstat": (5, 80),
    "getdents64": (217, 61),
    "poll": (7, None),
    "ppoll": (271, 73),
    "select": (23, None),
    "pselect6": (270, 72),
    # Looking for modules.
    "stat": (4, None),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "getcwd": (79, 17),
    # Memory.
    "brk": (12, 214),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "madvise": (28, 233),
    "futex": (202, 98),
    # The process's own signals, clocks and end.
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132),
    "restart_syscall": (219, 128),
    "alarm": (37, None),
    "setitimer": (38, 103),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "clock_nanosleep": (230, 115),
    "nanosleep": (35, 101),
    "gettimeofday": (96, 169),
    "times": (100, 153),
    "getrusage": (98, 165),
    "sched_yield": (24, 124),
    "exit": (60, 93),
    "exit_group": (231, 94),
    # Harmless facts.
    "getpid": (39, 172),
    "getppid": (110, 173),
    "gettid": (186, 178),
    "getuid": (102, 174),
    "geteuid": (107, 175),
    "getgid": (104, 176),
    "getegid": (108, 177),
    "getrandom": (318, 278),
    "sched_getaffinity": (204, 123),
    "uname": (63, 160),
}
# Duplicate, and get or set flags. Other commands can lock files and direct signals at other processes.
_FCNTL_COMMANDS = (0, 1, 2, 3, 1030)
# O_WRONLY, O_RDWR, O_CREAT and O_TRUNC. Before Linux 6.2, Landlock lets a read-only open truncate.
_WRITING = 0o1 | 0o2 | 0o100 | 0o1000

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_MODE_FILTER = _ALL_THREADS = 1


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


_ALLOW = _op(_RETURN, 0x7FFF0000)
_DENY = _op(_RETURN, 0x00050000 | errno.EACCES)


def _when(value: int | None, *body: bytes) -> bytes:
    """Run `body` if the word last loaded equals `value`."""
    code = b"".join(body)
    return b"" if value is None else _op(_IF_EQUAL, value, skip_if_false=len(code) // 8) + code


def _argument(index: int) -> bytes:
    return _op(_LOAD, _ARGUMENTS_AT + 8 * index)


def _assemble(machine: int, may_open: bool) -> bytes:
    read_only = _op(_IF_ANY_BIT, _WRITING, skip_if_true=1) + _ALLOW + _DENY if may_open else _DENY
    native = _when(
        _AUDIT_ARCH[machine],
        _op(_LOAD, _NUMBER_AT),
        *(_when(numbers[machine], _ALLOW) for numbers in _ALLOWED.values()),
        _when(_OPEN[machine], _argument(1), read_only),
        _when(_OPENAT[machine], _argument(2), read_only),
        _when(_FCNTL[machine], _argument(1), *(_when(command, _ALLOW) for command in _FCNTL_COMMANDS), _DENY),
    )
    return _op(_LOAD, _ARCH_AT) + native + _DENY


def restrict(may_open: bool) -> None:
    """Make every call outside the list fail with `PermissionError`. Raises OSError where that cannot be done."""
    name = os.uname().machine
    if name not in _MACHINES or sys.maxsize < 2**32:
        raise OSError(f"no seccomp filter for this Python on {name}")
    machine = _MACHINES.index(name)
    code = _assemble(machine, may_open)
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    if syscall(_SECCOMP[machine], _SET_MODE_FILTER, _ALL_THREADS, program):
        raise OSError("another thread has a seccomp filter of its own")
