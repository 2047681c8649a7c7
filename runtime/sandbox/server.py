"""The fork server: it loads SymPy and NumPy once, and forks a process for each program.

Standard input is a socket on which the host sends two more for each program. The *line* goes to the fork, so the server
never holds code or output for a later fork to find. The *leash* stays here: when the host lets go of it, the fork is
killed and its exit code sent back.
"""

import contextlib
import gc
import os
import selectors
import signal
import socket
import sys
from typing import NoReturn

from . import libc, program


def main(readable: list[str], host: int) -> NoReturn:
    """Serve until the host hangs up or dies."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the host ignores it, forks would vanish before `waitpid`.
    program.warm_up()
    gc.freeze()  # Otherwise a fork's first collection copies every page.
    control = socket.socket(fileno=os.dup(0))
    forks: dict[int, int] = {}
    selector = selectors.PollSelector()
    selector.register(control, selectors.EVENT_READ)
    try:
        # A process that the host forked can keep its sockets open, so their closing is not the only sign of its death.
        while os.getppid() == host:
            for key, _ in selector.select(timeout=0.5):
                if key.fd in forks:
                    selector.unregister(key.fd)
                    _end(forks.pop(key.fd), key.fd)
                    continue
                line, leash = socket.recv_fds(control, 1, 2)[1]  # Nothing to unpack when the host has hung up.
                forks[leash] = _fork(line, readable)
                selector.register(leash, selectors.EVENT_READ)
                control.sendall(b".")
    finally:
        for leash, pid in forks.items():
            _end(pid, leash)
        os._exit(0)


def _fork(line: int, readable: list[str]) -> int:
    server = os.getpid()
    if pid := os.fork():
        os.close(line)
        return pid
    try:
        if sys.platform == "linux":
            libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == server:
            os.dup2(line, 0)
            os.dup2(line, 1)
            os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
            program.main(readable)
    finally:
        os._exit(1)


def _end(pid: int, leash: int) -> None:
    os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(OSError):
        os.write(leash, b"%d" % code)
    os.close(leash)
