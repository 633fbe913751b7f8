"""Message framing on a socket: a 4-byte little-endian length, then a JSON object in UTF-8."""

import contextlib
import math
import re
import reprlib
import socket
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import orjson

Message: TypeAlias = dict[str, Any]

MAX_MESSAGE_BYTES = 2**24
POLL_SECONDS = 0.2  # The longest that a socket call blocks, which bounds the latency of a stop.
_HEADER_BYTES = 4
# Godot writes these literals, which are not JSON, or an exponent that overflows, such as 1e99999.
_NON_FINITE_TOKEN = rb"-?\b(?:nan|inf|NaN|Infinity|\d++(?:\.\d++)?+[eE]\+?\d{3,}+)\b"
_STRING_TOKEN = rb'"(?:[^"\\]++|\\.)*+"?'
# Each match spans all the text up to the next such token, so only those count towards the limit.
_TEXT_THEN_NON_FINITE_TOKEN = re.compile(
    rb"((?:%b|(?!%b)(?:[\w.+-]++|.))*+)(%b)?"
    % (_STRING_TOKEN, _NON_FINITE_TOKEN, _NON_FINITE_TOKEN),
    re.DOTALL,
)
_MAX_NON_FINITE_TOKENS = 500_000  # Bounds the time to reject a huge invalid message.


class Connection:
    """A game's socket. A protocol error raises ValueError, and a disconnection ConnectionError."""

    def __init__(
        self, peer: socket.socket, timeout: float, raise_if_stopped: Callable[[], None]
    ) -> None:
        self._peer, self._timeout, self._raise_if_stopped = peer, timeout, raise_if_stopped
        self._buffer = bytearray()
        peer.settimeout(POLL_SECONDS)

    def send(self, message: Message) -> None:
        unsent, deadline = memoryview(encode_message(message)), time.monotonic() + self._timeout
        while unsent:
            try:
                unsent = unsent[self._peer.send(unsent) :]
            except TimeoutError:
                self._raise_if_stopped()
                if time.monotonic() > deadline:
                    raise ValueError(f"Sending timed out after {self._timeout:g} s.") from None

    def has_pending_data(self) -> bool:
        """Return whether part of a message has arrived, waiting up to `POLL_SECONDS`."""
        return bool(self._buffer) or self._receive_chunk()

    def receive(self, message_type: str) -> Message:
        """Return the next message, which must have `message_type` and arrive within the timeout."""
        deadline = time.monotonic() + self._timeout
        self._fill_buffer(_HEADER_BYTES, message_type, deadline)
        payload_size = int.from_bytes(self._buffer[:_HEADER_BYTES], "little")
        if payload_size > MAX_MESSAGE_BYTES:
            raise ValueError(
                f"A message header specifies {payload_size:,} bytes, and the limit is "
                f"{MAX_MESSAGE_BYTES:,}. Each message must start with its length, in 4 bytes, "
                "little-endian."
            )
        message_size = _HEADER_BYTES + payload_size
        self._fill_buffer(message_size, message_type, deadline)
        payload = bytes(self._buffer[_HEADER_BYTES:message_size])
        del self._buffer[:message_size]
        message = decode_payload(payload)
        if not isinstance(message, dict) or message.get("type") != message_type:
            raise ValueError(
                f"Expected a message of type {message_type!r}, got {reprlib.repr(message)}."
            )
        return message

    def close(self) -> None:
        """Send `close` if the game is still connected, and close the socket."""
        with self._peer, contextlib.suppress(OSError):
            self._peer.send(encode_message({"type": "close"}))

    def _fill_buffer(self, byte_count: int, message_type: str, deadline: float) -> None:
        while len(self._buffer) < byte_count:
            if time.monotonic() > deadline:
                raise ValueError(
                    f"Receiving {message_type!r} timed out after {self._timeout:g} s, "
                    f"with {len(self._buffer):,} bytes received."
                )
            self._receive_chunk()

    def _receive_chunk(self) -> bool:
        self._raise_if_stopped()
        try:
            chunk = self._peer.recv(2**16)
        except TimeoutError:
            return False
        except ConnectionError:
            chunk = b""
        if not chunk and self._buffer:
            raise ValueError(f"The game disconnected {len(self._buffer):,} bytes into a message.")
        if not chunk:
            raise ConnectionError
        self._buffer += chunk
        return True


def encode_message(message: Message) -> bytes:
    payload = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    return len(payload).to_bytes(_HEADER_BYTES, "little") + payload


def decode_payload(payload: bytes) -> Any:
    """Parse JSON. A non-finite number becomes a string, so that validation can locate it."""
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(payload)
    quoted = _TEXT_THEN_NON_FINITE_TOKEN.sub(_quote_token, payload, count=_MAX_NON_FINITE_TOKENS)
    try:
        return orjson.loads(quoted)
    except orjson.JSONDecodeError as error:
        excerpt = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        raise ValueError(f"A message is not valid JSON: {error.msg}, near {excerpt!r}.") from None


def _quote_token(match: re.Match[bytes]) -> bytes:
    if match[2] is None or math.isfinite(number := float(match[2])):
        return match[0]
    return b'%b"%a"' % (match[1], number)
