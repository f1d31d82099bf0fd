"""Serves the model over HTTP/1.1 on loopback, and stamps each exchange with its times."""

from __future__ import annotations

import asyncio
import socket
import time
from http import HTTPStatus
from typing import cast

from scripted.encoding import error_response
from scripted.model import Model
from scripted.scenarios import Exchange


async def read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    chunks = []
    while size := int((await reader.readline()).partition(b";")[0], 16):
        chunks.append(await reader.readexactly(size))
        await reader.readline()
    while (await reader.readline()).strip():  # trailers
        pass
    return b"".join(chunks)


async def serve_connection(
    model: Model, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        while first_byte := await reader.read(1):
            first_byte_ns = time.monotonic_ns()
            head = (first_byte + await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            request_line, *lines = head.rstrip().split("\r\n")
            method, target, _ = request_line.split(" ")
            fields = (line.lower().partition(":") for line in lines)
            headers = {name: value.strip() for name, _, value in fields}
            if headers.get("expect") == "100-continue":
                writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = await read_body(reader, headers)
            exchange = Exchange(first_byte_ns, time.monotonic_ns(), len(body))

            response = model.respond(method, target, body, exchange)
            if exchange.is_held:
                await model.hold()

            # Stamped before the write: the client may start work before the write returns.
            exchange.replied_ns = time.monotonic_ns()
            # In slices, because asyncio is slow at draining one very large buffer.
            for start in range(0, len(response), 1 << 18):
                writer.write(response[start : start + (1 << 18)])
                await writer.drain()
            if headers.get("connection") == "close":
                break
    except (ValueError, asyncio.LimitOverrunError):
        writer.write(error_response(HTTPStatus.BAD_REQUEST, "malformed HTTP"))
    except (ConnectionError, asyncio.IncompleteReadError):
        pass  # the client went away
    finally:
        writer.close()


async def serve(port: int, model: Model) -> None:
    server = await asyncio.start_server(
        lambda reader, writer: serve_connection(model, reader, writer),
        host="127.0.0.1",
        port=port,
        limit=1 << 24,
        backlog=1024,
    )
    host, port = cast(tuple[str, int], server.sockets[0].getsockname())
    print(f"http://{host}:{port}", flush=True)
    await server.serve_forever()
