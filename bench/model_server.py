"""A scripted model server on loopback: Anthropic Messages, OpenAI Chat Completions and Responses."""

from __future__ import annotations

import json
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

Json = dict[str, Any]


@dataclass
class Reply:
    """One model turn: text deltas, then tool calls."""

    deltas: Sequence[str] = ()
    calls: Sequence[tuple[str, Json]] = ()
    input_tokens: int = 100
    pause: float = 0.0  # seconds between events; 0 sends the whole stream at once
    cut_after: int | None = None  # drop the connection after this many events


@dataclass
class Raw:
    """A literal HTTP response, for errors and malformed streams."""

    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass
class Request:
    index: int
    path: str
    headers: dict[str, str]
    body: bytes
    at: float

    @cached_property
    def json(self) -> Json:
        parsed: Json = json.loads(self.body)
        return parsed


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _anthropic(reply: Reply, n: str) -> Iterator[str]:
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 1}
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    yield _event("message_start", message=message)
    if reply.deltas:
        yield _event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for text in reply.deltas:
            yield _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})
        yield _event("content_block_stop", index=0)
    for i, (name, args) in enumerate(reply.calls, start=int(bool(reply.deltas))):
        block = {"type": "tool_use", "id": f"toolu_{n}_{i}", "name": name, "input": {}}
        yield _event("content_block_start", index=i, content_block=block)
        for part in _pieces(json.dumps(args)):
            yield _event("content_block_delta", index=i, delta={"type": "input_json_delta", "partial_json": part})
        yield _event("content_block_stop", index=i)
    stop = "tool_use" if reply.calls else "end_turn"
    yield _event("message_delta", delta={"stop_reason": stop, "stop_sequence": None}, usage={"output_tokens": 10})
    yield _event("message_stop")


def _chat(reply: Reply, n: str) -> Iterator[str]:
    def chunk(delta: Json, finish: str | None = None, **extra: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        body = {"id": f"chatcmpl-{n}", "object": "chat.completion.chunk", "model": "m", "choices": [choice], **extra}
        return f"data: {json.dumps(body)}\n\n"

    yield chunk({"role": "assistant", "content": ""})
    for text in reply.deltas:
        yield chunk({"content": text})
    for i, (name, args) in enumerate(reply.calls):
        call = {"index": i, "id": f"call_{n}_{i}", "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"tool_calls": [call]})
        for part in _pieces(json.dumps(args)):
            yield chunk({"tool_calls": [{"index": i, "function": {"arguments": part}}]})
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": 10, "total_tokens": reply.input_tokens + 10}
    yield chunk({}, "tool_calls" if reply.calls else "stop", usage=usage)
    yield "data: [DONE]\n\n"


def _responses(reply: Reply, n: str) -> Iterator[str]:
    yield _event("response.created", response={"id": f"resp_{n}"})
    output: list[Json] = []
    if reply.deltas:
        item: Json = {"type": "message", "id": f"msg_{n}", "role": "assistant", "content": []}
        yield _event("response.output_item.added", output_index=0, item=item)
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        yield _event("response.content_part.added", **where, part={"type": "output_text", "text": ""})
        for text in reply.deltas:
            yield _event("response.output_text.delta", **where, delta=text)
        output.append({**item, "content": [{"type": "output_text", "text": "".join(reply.deltas)}]})
        yield _event("response.output_item.done", output_index=0, item=output[0])
    for i, (name, args) in enumerate(reply.calls, start=len(output)):
        item = {"type": "function_call", "id": f"fc_{n}_{i}", "call_id": f"call_{n}_{i}", "name": name, "arguments": ""}
        yield _event("response.output_item.added", output_index=i, item=item)
        for part in _pieces(json.dumps(args)):
            yield _event("response.function_call_arguments.delta", item_id=item["id"], output_index=i, delta=part)
        output.append({**item, "arguments": json.dumps(args)})
        yield _event("response.output_item.done", output_index=i, item=output[-1])
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 10, "total_tokens": reply.input_tokens + 10}
    yield _event(
        "response.completed", response={"id": f"resp_{n}", "status": "completed", "output": output, "usage": usage}
    )


def _pieces(text: str, size: int = 24) -> Iterator[str]:
    """Tool arguments arrive a few tokens at a time, as they do from a real model."""
    return (text[i : i + size] for i in range(0, len(text), size))


DIALECTS = {"/messages": _anthropic, "/chat/completions": _chat, "/responses": _responses}


class ModelServer:
    """Answers each model request with `script(request)`. Use as a context manager."""

    def __init__(
        self, script: Callable[[Request], Reply | Raw], keep_requests: bool = True, tls: ssl.SSLContext | None = None
    ) -> None:
        self.tls = tls
        self.script = script
        self.keep_requests = keep_requests
        self.requests: list[Request] = []
        self.count = 0
        self.connections = 0
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            self.connections += 1
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as reader:
            try:
                while line := reader.readline():
                    headers = {}
                    while (header := reader.readline().decode().strip()) != "":
                        name, _, value = header.partition(":")
                        headers[name.lower()] = value.strip()
                    if "transfer-encoding" in headers:
                        # Many gateways refuse chunked uploads, so an agent must not rely on them.
                        self._send_raw(connection, Raw(411, b'{"error":{"message":"length required"}}'))
                        return
                    body = reader.read(int(headers.get("content-length", 0)))
                    request = Request(self.count, line.split()[1].decode(), headers, body, time.monotonic())
                    if not self._answer(connection, request):
                        return
            except OSError:
                return  # the agent hung up

    def _answer(self, connection: socket.socket, request: Request) -> bool:
        """Returns whether the connection stays open."""
        dialect = next((d for end, d in DIALECTS.items() if request.path.split("?")[0].endswith(end)), None)
        if dialect is None:
            self._send_raw(connection, Raw(404, b"{}"))
            return True
        self.count += 1
        if self.keep_requests:
            self.requests.append(request)
        reply = self.script(request)
        if isinstance(reply, Raw):
            self._send_raw(connection, reply)
            return True
        events = [event.encode() for event in dialect(reply, f"{time.time_ns():x}")][: reply.cut_after]
        parts = [b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"]
        parts += [b"%x\r\n%s\r\n" % (len(event), event) for event in events]
        if reply.cut_after is None:
            parts[-1] += b"0\r\n\r\n"
        for part in parts if reply.pause else [b"".join(parts)]:
            connection.sendall(part)
            if reply.pause:
                time.sleep(reply.pause)
        return reply.cut_after is None

    @staticmethod
    def _send_raw(connection: socket.socket, raw: Raw) -> None:
        headers = "".join(f"{name}: {value}\r\n" for name, value in raw.headers.items())
        head = f"HTTP/1.1 {raw.status} X\r\n{headers}content-length: {len(raw.body)}\r\n\r\n"
        connection.sendall(head.encode() + raw.body)
