"""Workloads on many sessions, and on very long ones."""

from __future__ import annotations

import json
import statistics
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from agents import Run, Workspace
from model_server import Json, ModelServer, Reply
from rpc import Rpc
from terminal import Terminal
from workloads import END, Figures, Setup, Unsupported, converse, reads, require, source_text, timed


def require_version_4(setup: Setup) -> None:
    if setup.agent.is_codex or setup.agent.is_pi:
        raise Unsupported


def extend_session(space: Workspace, bodies: Iterable[Json]) -> Path:
    """Has the agent start a session, and appends these entries to its file."""
    converse(space, [Reply([END])])
    (path,) = space.session_files()
    with path.open("a") as file:
        for seq, body in enumerate(bodies, start=1000):
            entry = {"kind": "entry", "lane": "main", "id": f"e{seq}", "seq": seq, "parentId": None, "timestamp": 1}
            file.write(json.dumps(entry | body) + "\n")
    return path


def many_sessions(setup: Setup) -> Figures:
    """`-c -p`, and the picker, among 2,000 sessions."""
    if setup.agent.is_codex:
        raise Unsupported
    with setup.workspace() as space:
        converse(space, reads(space, 3, setup.seed))
        (path,) = space.session_files()
        text = path.read_text()
        session_id = json.loads(text.partition("\n")[0])["id"]
        for i in range(setup.size(2000)):
            new_id = f"{i:08x}{session_id[8:]}"
            copy = text.replace(session_id, new_id).replace('"go"', '"Ѭ go"')
            path.with_name(path.name.replace(session_id, new_id)).write_text(copy)
        figures = timed(setup, lambda memory: converse(space, [Reply([END])], "file-0-of", memory, resume=True))
        with Terminal(space, [*space.command(), "-r"]) as terminal:
            if terminal.watch(30, "Ѭ"):
                figures["picker ms"] = (time.perf_counter() - terminal.started) * 1e3
        return figures


def compacted_resume(setup: Setup) -> Figures:
    """`-c -p` on a session of 200 MB that the agent has compacted."""
    require_version_4(setup)

    def said(text: str) -> Json:
        return {"type": "message", "message": {"kind": "user", "role": "user", "content": text, "timestamp": 1}}

    def history() -> Iterator[Json]:
        text = source_text(500, setup.seed)
        yield from (said(text) for _ in range(setup.size(200_000_000) // len(text)))
        yield {"type": "compaction", "summary": "Earlier.", "retainedTail": [], "tokensBefore": 1}
        yield from (said(text) for _ in range(20))

    with setup.workspace() as space:
        extend_session(space, history())
        with ModelServer(lambda _: Reply(["the-gist"])) as server:
            space.point_at(server.url)
            with Rpc(space, "-c") as rpc:
                require(rpc.call("compact", "agent_settled")["outcome"] == "compacted", None, "no compaction")
        return timed(setup, lambda memory: converse(space, [Reply([END])], "the-gist", memory, resume=True))


def rpc_queries(setup: Setup) -> Figures:
    """A round trip, and `get_session_branch` for 100 entries among 100,000."""
    require_version_4(setup)
    count = setup.size(100_000)
    entries = ({"type": "custom", "customType": f"type-{i % 1000}", "data": {"n": i}} for i in range(count))
    with setup.workspace() as space:
        extend_session(space, entries)
        with Rpc(space, "-c") as rpc:

            def median_ms(repeats: int, kind: str, **arguments: object) -> float:
                times = []
                for _ in range(repeats):
                    start = time.perf_counter()
                    require(rpc.call(kind, "response", **arguments)["success"], None, f"{kind} failed")
                    times.append(time.perf_counter() - start)
                return statistics.median(times) * 1e3

            found = rpc.call("get_session_branch", customTypes=["type-0"])["data"]["count"]
            require(found == (count + 999) // 1000, None, f"found {found} entries")
            return {
                "ping µs": median_ms(500, "ping") * 1e3,
                "query ms": median_ms(9, "get_session_branch", customTypes=["type-0"]),
            }


def export(setup: Setup) -> Figures:
    """`--export` of a session of 500 tool turns. rpi 0.16 leaves the tools' results out, so it does not count."""
    if setup.agent.is_codex or setup.agent.is_old_rpi:
        raise Unsupported
    with setup.workspace() as space:
        converse(space, reads(space, setup.size(500), setup.seed))
        (path,), page = space.session_files(), space.project / "out.html"

        def once(memory: bool) -> Run:
            page.unlink(missing_ok=True)
            run = space.run([str(setup.agent.binary), "--export", str(path), str(page)], measure_memory=memory)
            require(page.exists() and page.stat().st_size > setup.size(500) * 3000, run, "no whole page")
            return run

        return timed(setup, once)


def tokens(setup: Setup) -> Figures:
    """The default prompt and tools, and how much of 50 turns with a resume does not repeat the request before."""

    def parts(body: Json) -> list[str]:
        def plain(value: object) -> object:
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items() if key != "cache_control"}
            return [plain(item) for item in value] if isinstance(value, list) else value

        head = [body.get("tools"), body.get("system"), body.get("instructions")]
        return [json.dumps(plain(part)) for part in head + (body.get("messages") or body["input"])]

    with setup.workspace() as space:
        replies = [Reply((), [space.shell_call(f"seq {i} {i + 400}")]) for i in range(24)] + [Reply([END])]
        with ModelServer(lambda request: replies[request.index % 25]) as server:
            space.point_at(server.url)
            for resume in (False, True):
                space.run(space.command("go", resume=resume))
        require(server.count == 50, None, f"{server.count} requests")
    requests = [parts(request.json) for request in server.requests]
    repeated = 0
    for before, after in pairwise(requests):
        same = next((i for i, (old, new) in enumerate(zip(before, after)) if old != new), len(before))
        repeated += sum(map(len, after[:same]))
    sizes = [sum(map(len, request)) for request in requests]
    return {"first request KiB": sizes[0] / 1024, "not repeated %": 100 - 100 * repeated / sum(sizes[1:])}


WORKLOADS = [many_sessions, compacted_resume, rpc_queries, export, tokens]
