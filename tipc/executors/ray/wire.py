"""Carries the messages between tipc and its Ray driver, and between tipc and each worker."""

import json
import socket
import struct
from typing import Any

_HEADER = "!?I"  # It says whether the message is output, and how long it is.
_HEADER_BYTES = struct.calcsize(_HEADER)
KEY_BYTES = 32


class Wire:
    """Sends and receives messages on a socket.

    A message is either a job's output, as `bytes`, or a JSON list that starts with its kind, as in `["stop", true]`.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._unread = bytearray()

    def send(self, *message: Any) -> None:
        self._send(False, json.dumps(message).encode())

    def send_output(self, data: bytes) -> None:
        self._send(True, data)

    def fill(self) -> None:
        """Reads from the socket once. Raises `OSError` if the other end has gone."""
        if not (data := self.connection.recv(1 << 18)):
            raise ConnectionResetError("the connection was closed")
        self._unread += data

    def take(self) -> Any:
        """Returns the next complete message that `fill` has read, or `None`. Does not block."""
        if len(self._unread) < _HEADER_BYTES:
            return None
        is_output, length = struct.unpack_from(_HEADER, self._unread)
        if len(self._unread) < (end := _HEADER_BYTES + length):
            return None
        body = bytes(self._unread[_HEADER_BYTES:end])
        del self._unread[:end]
        return body if is_output else json.loads(body)

    def receive(self) -> Any:
        while (message := self.take()) is None:
            self.fill()
        return message

    def _send(self, is_output: bool, body: bytes) -> None:
        self.connection.sendall(struct.pack(_HEADER, is_output, len(body)) + body)


def configure(connection: socket.socket) -> None:
    """Sets a socket's options, so that it sends small messages at once and notices if the other machine goes away."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
