"""Messages between the supervisor and a runner."""

from __future__ import annotations

import os
import pickle
import select
import socket
from typing import Any


class Channel:
    """multiprocessing has one too, but importing it takes longer than all the rest of isolation."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def send(self, *message: object) -> None:
        content = pickle.dumps(message)
        self._socket.sendall(len(content).to_bytes(8, "big") + content)

    def receive(self, patience: float | None = None) -> tuple[Any, ...] | None:
        """None if nothing came in that time; `EOFError` if nothing more will."""
        if not self._poll.poll(None if patience is None else 1000 * patience):
            return None
        return tuple(pickle.loads(self._read(int.from_bytes(self._read(8), "big"))))

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int) -> bytearray:
        content = bytearray()
        while len(content) < count:
            try:
                part = self._socket.recv(count - len(content))
            except ConnectionError:
                part = b""
            if not part:
                raise EOFError
            content += part
        return content
