"""Input past each limit, by each way in. The refusal names the limit, and what follows still works."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from model_server import Json, Raw, Reply
from rig import Script, bash, finish, lines, obey, require, rig, work

MIB = 1 << 20


def nested(levels: int) -> str:
    return "[" * levels + "]" * levels


def prompts(binary: Path) -> str:
    with rig(binary) as scratch:
        scratch.run("-p", stdin=b"a" * (64 * MIB + 1)).refuses("64 MiB")
        scratch.run("-p", stdin=b'"' * (33 * MIB)).refuses("64 MiB")
        scratch.run("auth", "login", "--provider", "openai", stdin=b"a" * (9 * MIB)).refuses("8 MiB")
        (scratch.project / "big").write_bytes(b"a\n" * MIB + b"a")
        scratch.run("-p", "@big").refuses("2.0 MiB")
        scratch.run("-p", "@/dev/zero").refuses("not a regular file")
        scratch.run("auth", "check", "--provider", "local").ok()
        scratch.run("-p", "hi").ok()
    return "refused"


def protocols(binary: Path) -> str:
    with rig(binary) as scratch:
        bad = [
            (b'"' + b"a" * (64 * MIB) + b'"\n', "64 MiB"),
            (nested(100_000).encode() + b"\n", "128"),
        ]
        ping: Json = {"type": "ping"}
        initialize = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}}
        for mode, good, answer in ("rpc", ping, "pong"), ("acp", initialize, "agentCapabilities"):
            for line, cause in bad:
                said = scratch.run("--mode", mode, stdin=line + lines(good)).ok().out
                require(cause in said and answer in said, (mode, cause, said[-500:]))

        entry = {"type": "append_entry", "customType": "t", "data": json.loads(nested(110))}
        require("nested" in scratch.run("--mode", "rpc", stdin=lines(entry)).ok().out, "deep data was stored")
        large = {"type": "set_session_name", "name": "a" * (64 * MIB - 50)}, {"type": "prompt", "message": "hi"}
        scratch.run("--mode", "rpc", "--session-id", "large", stdin=lines(*large))
        require("damaged" not in scratch.run("--session-id", "large", "-p", "hi").ok().err, "an unreadable line")

        server = scratch.start("--server", "--port", "0")
        try:
            assert server.stdout
            words = (server.stdout.readline() + server.stdout.readline()).decode().split()
            client = "--connect", next(word for word in words if "127.0.0.1:" in word), "--token", words[-1], "-p"
            scratch.run(*client, stdin=b'"' * (33 * MIB)).refuses("64 MiB")
            scratch.run(*client, stdin=b"a" * (40 * MIB)).ok()
            scratch.run(*client, "-c", "hi").ok()
        finally:
            finish(server, kill_after=0)
    return "refused"


def answers(binary: Path) -> str:
    def always(reply: Reply | Raw) -> Script:
        return lambda _: reply

    def stream(*events: str) -> Raw:
        body = "".join(f"data: {event}\n\n" for event in events)
        return Raw(200, body.encode(), {"content-type": "text/event-stream"})

    start = '{"type":"content_block_start","content_block":{"type":"thinking"}}'
    signature = json.dumps({"type": "content_block_delta", "delta": {"signature": "a" * MIB}})
    cases: list[tuple[Reply | Raw, str]] = [
        (stream("a" * (65 * MIB)), "64 MiB"),
        (Reply(["a" * MIB] * 17), "16 MiB"),
        (stream(start, *[signature] * 17), "16 MiB"),
        (stream(*[start] * 500_000), "the answer"),
        (Raw(500, b"a" * (65 * MIB)), "500"),
    ]
    with rig(binary) as scratch:
        for reply, cause in cases:
            scratch.server.script = always(reply)
            scratch.run("--session-id", "s", "-p", "hi").refuses(cause)
            scratch.server.script = obey
            scratch.run("--session-id", "s", "-p", "hi").ok()
        said = scratch.run("-p", work(("read", {"path": json.loads(nested(110))}))).ok().out
        require("nested too deeply" in said, said)
    return "refused"


def files(binary: Path) -> str:
    with rig(binary) as scratch:
        scratch.run("--session-id", "s", "-p", "hi").ok()
        with scratch.sessions()[0].open("a") as session:
            session.write(f'"{"a" * 65 * MIB}"\n{{"kind":"entry","data":{nested(100_000)}}}\n')
        require("2 damaged lines" in scratch.run("--session-id", "s", "-p", "hi").ok().err, "no warning")

        deep, large = f'{{"a":{{"b":{nested(100_000)}}}}}', " " * (8 * MIB + 1)
        for name in "settings.json", "models.json", "auth.json", "mcp.json", "trust.json":
            path = scratch.agent / name
            before = path.read_text() if path.exists() else "{}"
            for text, cause in (deep, f"{name}: "), (large, "8 MiB"):
                path.write_text(text)
                ended = scratch.run("doctor")
                require(0 <= ended.code < 100 and cause in ended.out + ended.err, (name, cause, ended))
            path.write_text(before)
        skill = scratch.agent / "skills/deep/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\ndescription: d\na: {nested(100_000)}\n---\n")
        scratch.run("-p", "hi").ok()
        (scratch.project / "schema").write_text(deep)
        scratch.run("--output-schema", "schema", "-p", "hi").refuses("schema")
    return "refused"


def servers(binary: Path) -> str:
    with rig(binary) as scratch:
        answer = "dict(jsonrpc='2.0', id=json.loads(line)['id'], result='a' * (17 << 20))"
        server = f"import json, sys\nfor line in sys.stdin: print(json.dumps({answer}), flush=True)"
        scratch.run("mcp", "add", "large", "--", sys.executable, "-c", server).ok()
        problems = scratch.run("doctor").out.partition("Problems")[2]
        require(str(16 * MIB) in problems, problems)
    return "refused"


def tools(binary: Path) -> str:
    with rig(binary) as scratch:
        with (scratch.project / "big").open("wb") as big:
            big.truncate(64 * MIB + 1)
        for call, result in [
            (("edit", {"path": "big", "oldText": "a", "newText": "b"}), "the limit is 64"),
            (("write", {"path": "a/" * 30_000 + "a", "content": ""}), "too long"),
            (bash("yes | head -c 300M; echo end"), "The first 256.0 MiB"),
        ]:
            said = scratch.run("-p", work(call)).ok().out
            require(result in said, said[-500:])
    return "refused"
