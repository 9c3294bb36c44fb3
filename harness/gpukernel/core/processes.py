"""The one supervisor of child processes, which may crash or hang: pytest's runner, and the workers."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import select
import signal
import socket
import subprocess
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1


class Channel:
    """Pickled messages. multiprocessing has this too, but takes longer to import than all of isolation."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self.fileno, self.close, self.detach = self._socket.fileno, self._socket.close, self._socket.detach

    def send(self, *message: object) -> None:
        """If the other end has gone, the next `receive` says so."""
        content = pickle.dumps(message)
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(len(content).to_bytes(8, "big") + content)

    def receive(self) -> tuple[Any, ...]:
        """The next message, or `EOFError`."""
        return tuple(pickle.loads(self._read(int.from_bytes(self._read(8), "big"))))

    def _read(self, count: int) -> bytearray:
        content = bytearray()
        with contextlib.suppress(ConnectionError):
            while len(content) < count and (part := self._socket.recv(count - len(content))):
                content += part
        if len(content) < count:
            raise EOFError
        return content


def any_readable(channels: Iterable[Channel], patience: float) -> bool:
    poll = select.poll()
    for channel in channels:
        poll.register(channel, select.POLLIN)
    return bool(poll.poll(1000 * max(patience, 0)))


class Child:
    """A process and the channel to it. Start it with `spawn` or `fork`; its own end is descriptor `far`."""

    pid = 0  # until it has started, and in its own copy

    def __init__(self) -> None:
        near, self._far = socket.socketpair()
        self.channel, self.far = Channel(near.detach()), self._far.fileno()
        self.send = self.channel.send
        self._cleanup = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._status: int | None = None

    def spawn(
        self, command: Sequence[str], *, detached: bool = False, files: Sequence[int] = (), **options: Any
    ) -> None:
        """A detached child has no terminal, and dies with all that it started when this process does."""
        watched, lifeline = os.pipe()
        self._cleanup.callback(os.close, lifeline)
        with self._far, os.fdopen(watched, "rb"):
            inherited = (self.far, watched, *files)
            self._process = subprocess.Popen(
                command, pass_fds=inherited, start_new_session=detached, **options
            )
            self.pid = self._process.pid
            if detached:
                kill_group_on_hangup(watched, self.pid)

    def fork(self) -> Channel | None:
        """Returns None here, and its end of the channel in the child, which dies when this process does."""
        parent = os.getpid()
        with self._far, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads that the child does not need
            self.pid = os.fork()
            if self.pid:
                return None
            die_with_parent()
            if os.getppid() != parent:  # it went before that signal was asked for
                os._exit(0)
            self.channel.close()
            return Channel(self._far.detach())

    def receive(self, patience: float) -> tuple[Any, ...] | None:
        """Raises `EOFError` once the process has gone, even if a child of its own keeps the channel open."""
        is_alive = self.wait(0) is None
        if any_readable([self.channel], patience if is_alive else 0):
            return self.channel.receive()
        if not is_alive:
            raise EOFError
        return None

    def wait(self, patience: float) -> int | None:
        """The exit status, or None if it still runs after that long."""
        if not self.pid:  # which would stand for the whole process group
            return 0
        deadline, pause = time.monotonic() + patience, 0.0005
        while self._status is None:
            if self._process:
                self._status = self._process.poll()
            elif (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                self._status = os.waitstatus_to_exitcode(ended[1])
            if self._status is not None or time.monotonic() >= deadline:
                break
            time.sleep(pause := min(1.5 * pause, 0.004))
        return self._status

    def fate(self, patience: float) -> str:
        """What became of the process, to follow its name."""
        status = self.wait(patience)
        if status is None:
            return "closed its connection"
        if status >= 0:
            return f"exited with status {status}"
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"

    def kill(self) -> None:
        """With all that it started. A card lets a process go only when its kernel ends or is reset."""
        if self.wait(0) is None:
            for pid in list(_descendants(self.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.wait(60)

    def end(self, patience: float) -> None:
        """Hang up, which tells it to go, and kill it if it has not after that long."""
        with self._cleanup:
            try:
                self.channel.close()
                self.wait(patience)
            finally:
                self.kill()


def die_with_parent() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_group_on_hangup(pipe: int, group: int) -> None:
    """Have the kernel kill a process group when the pipe's writer goes, however it goes.

    Unlike a watchdog thread this needs no GIL, and unlike a parent-death signal it reaches compilers too.
    """
    fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)


def _descendants(pid: int) -> Iterator[int]:
    yield pid
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                yield from _descendants(int(status.parent.name))
