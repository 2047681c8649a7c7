"""The host's hold on the process that runs one program: a fork where there are forks, else a fresh interpreter."""

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import threading
from typing import IO, Protocol

from . import job
from .launch import START_SECONDS, launch
from .paths import python_files


class Worker(Protocol):
    output: IO[bytes]

    def send(self, data: bytes) -> None: ...

    def kill(self) -> None:
        """End the process, and any wait to read from it or write to it. Safe from another thread."""

    def close(self) -> int | None:
        """End the process, wait until it is gone, and return its exit code if that is known."""


def start_worker() -> Worker:
    return _Fresh() if sys.platform == "win32" else _Fork()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
    return pair


class _ForkServer:
    """Starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, line: socket.socket, leash: socket.socket) -> None:
        with self._lock:
            try:
                self._ask(line, leash)
            except ConnectionError:
                self.stop()
                self._ask(line, leash)

    def _ask(self, line: socket.socket, leash: socket.socket) -> None:
        if self._running is None:
            ours, theirs = _socket_pair()
            ours.settimeout(START_SECONDS)
            with theirs:
                process = launch("server", python_files(), os.getpid(), stdin=theirs, stdout=subprocess.DEVNULL)
            self._running = process, ours
        control = self._running[1]
        socket.send_fds(control, [b"."], [line.fileno(), leash.fileno()])
        if not control.recv(1):
            raise ConnectionError("the fork server ended")

    def stop(self) -> None:
        running, self._running = self._running, None
        if running is None:
            return
        process, control = running
        with control, contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_RDWR)
        try:
            process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def disown(self) -> None:
        """In a fork of the host: leave the server to the process that started it."""
        if self._running:
            self._running[0].returncode = 0
            self._running[1].close()
        self._lock, self._running = threading.Lock(), None


_server = _ForkServer()
atexit.register(_server.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_server.disown)


class _Fork:
    def __init__(self) -> None:
        with contextlib.ExitStack() as ours:
            self._line, line = map(ours.enter_context, _socket_pair())
            self._leash, leash = map(ours.enter_context, _socket_pair())
            with line, leash:
                _server.fork(line, leash)
            self.output: IO[bytes] = ours.enter_context(self._line.makefile("rb"))
            self._resources = ours.pop_all()

    def send(self, data: bytes) -> None:
        self._line.sendall(data, getattr(socket, "MSG_NOSIGNAL", 0))

    def kill(self) -> None:
        for end, direction in ((self._leash, socket.SHUT_WR), (self._line, socket.SHUT_RDWR)):
            with contextlib.suppress(OSError):
                end.shutdown(direction)

    def close(self) -> int | None:
        with self._resources, contextlib.suppress(OSError, ValueError):
            self.kill()
            self._leash.settimeout(START_SECONDS)
            return int(self._leash.recv(16))
        return None


class _Fresh:
    def __init__(self) -> None:
        self._process = launch("program", python_files(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._input, self.output = self._process.stdin, self._process.stdout
        if sys.platform == "win32":
            job.end_with_this_process(self._process.pid)

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> int | None:
        with contextlib.suppress(OSError), self._process:
            self.kill()
        return self._process.wait()
