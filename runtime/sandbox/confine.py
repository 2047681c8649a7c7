"""Confine the calling process, for good, as well as the system allows."""

import contextlib
import mmap
import sys
from collections.abc import Callable, Collection, Sequence

from . import job, landlock, libc, seatbelt, seccomp
from .paths import python_files

if sys.platform != "win32":
    import resource


def confine(memory_mb: int, readable: Sequence[str] | None = None, *, needs_open: bool = True) -> tuple[str, ...]:
    """Give up the user's files, writing, the network, and new processes and threads.

    Open pipes stay usable, and installed modules can still be imported. Call it before starting any thread, since
    Landlock binds only the calling one. The environment is not cleared: start the process without secrets.

    Args:
        memory_mb: How much more memory the process may take.
        readable: The files and folders that stay readable. By default, Python's own.
        needs_open: If false, a kernel without Landlock hides files by letting none be opened (the layer `no-open`).

    Returns:
        The layers that took effect, such as `("rlimits", "landlock", "seccomp")`. A missing one is no error.
    """
    paths = python_files() if readable is None else readable
    sys.dont_write_bytecode = True
    active: list[str] = []

    def apply(names: str, restrict: Callable[..., None], argument: object) -> None:
        with contextlib.suppress(OSError):
            restrict(argument)
            active.extend(names.split())

    if sys.platform == "win32":
        apply("job", job.restrict, memory_mb)
    else:
        apply("rlimits", _limit_resources, memory_mb)
    if sys.platform == "darwin":
        apply("seatbelt", seatbelt.restrict, paths)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)  # Landlock and seccomp ask it of an unprivileged process.
            libc.prctl(libc.PR_SET_DUMPABLE, 0)
        apply("landlock", landlock.restrict, paths)
        # Last, since it forbids the calls that set up the others.
        may_open = needs_open or "landlock" in active
        apply("seccomp" if may_open else "seccomp no-open", seccomp.restrict, may_open)
    return tuple(active)


def is_complete(layers: Collection[str]) -> bool:
    """Whether these layers guard files, the network and processes alike."""
    return "seatbelt" in layers or ("seccomp" in layers and ("landlock" in layers or "no-open" in layers))


def lower_limit(kind: int, value: int) -> None:
    """Lower an rlimit for good. One that is already lower stays."""
    current = resource.getrlimit(kind)[0]
    if current != resource.RLIM_INFINITY:
        value = min(value, current)
    with contextlib.suppress(ValueError):  # macOS refuses some limits on address space.
        resource.setrlimit(kind, (value, value))


def _limit_resources(memory_mb: int) -> None:
    mapped = 0
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as sizes:
        mapped = int(sizes.read().split()[0]) * mmap.PAGESIZE
    lower_limit(resource.RLIMIT_AS, mapped + (memory_mb << 20))
    lower_limit(resource.RLIMIT_NOFILE, 256)
    for kind in (resource.RLIMIT_FSIZE, resource.RLIMIT_CORE, resource.RLIMIT_NPROC):
        lower_limit(kind, 0)
