"""Encodes JSON and server-sent events as HTTP/1.1 responses."""

from __future__ import annotations

import json
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from scripted.prompt import Json


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def named_event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {dumps({'type': kind, **fields})}\n\n"


def json_response(value: Json, status: HTTPStatus = HTTPStatus.OK) -> bytes:
    body = dumps(value).encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def error_response(status: HTTPStatus, message: str) -> bytes:
    return json_response({"error": {"type": "invalid_request_error", "message": message}}, status)


def overflow_response(window: int, tokens: int) -> bytes:
    """In OpenAI's words."""
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {tokens} tokens. Please reduce the length of the messages."
    )
    error = {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message}
    return json_response({"error": error}, HTTPStatus.BAD_REQUEST)


def event_response(events: Iterator[str]) -> bytes:
    """Server-sent events, one to an HTTP chunk."""
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
    chunks = (b"%x\r\n%b\r\n" % (len(data), data) for data in map(str.encode, events))
    return b"".join((head, b"\r\n", *chunks, b"0\r\n\r\n"))
