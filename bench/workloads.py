"""The timed workloads. Each checks that the agent really did the work, then returns its figures."""

from __future__ import annotations

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agents import Agent, Run, Workspace
from model_server import ModelServer, Reply, Request
from terminal import Terminal

Figures = dict[str, float]
END = "Ѫ"
WORDS = [
    "parser",
    "token",
    "buffer",
    "stream",
    "index",
    "cursor",
    "branch",
    "commit",
    "error",
    "retry",
    "value",
    "field",
    "module",
    "naïve",
    "缓存",
]


class Unsupported(Exception):
    """The agent has no way to do this workload."""


class WrongResult(Exception):
    """The agent ran, but did not do the work."""


@dataclass
class Setup:
    agent: Agent
    api: str = "anthropic-messages"
    scale: float = 1.0
    seed: int = 0
    runs: int = 3

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def workspace(self) -> Workspace:
        return Workspace(self.agent, self.api)


def source_text(lines: int, seed: int) -> str:
    pick = random.Random(seed).choice
    return "".join(f'    let {pick(WORDS)}_{i} = {pick(WORDS)}("{pick(WORDS)}", {i});\n' for i in range(lines))


def markdown_deltas(count: int, seed: int) -> list[str]:
    pick, text = random.Random(seed).choice, ""
    while len(text) < count * 5:
        prose = " ".join(pick(WORDS) for _ in range(60))
        text += f"## {pick(WORDS)}\n\n{prose} **{pick(WORDS)}**.\n\n- `{pick(WORDS)}`\n- {pick(WORDS)}\n\n"
        text += f"```rust\n{source_text(12, len(text))}```\n\n"
    return [text[i : i + 5] for i in range(0, len(text), 5)] + [END]


def require(condition: object, run: Run | None, what: str) -> None:
    if not condition:
        raise WrongResult(f"{what}: {run.stderr[-200:].decode(errors='replace') if run else ''}")


def timed(setup: Setup, once: Callable[[bool], Run]) -> Figures:
    """One warm-up run, which also gives peak memory, then the median of the counted runs. Quick ones get more."""
    peak_kib = once(True).peak_kib or 0
    runs = [once(False) for _ in range(setup.runs)]
    while len(runs) < 15 and sum(run.wall for run in runs) < 1.5:
        runs.append(once(False))
    return {
        "wall ms": statistics.median(run.wall for run in runs) * 1e3,
        "cpu ms": statistics.median(run.cpu for run in runs) * 1e3,
        "peak MiB": peak_kib / 1024,
    }


def converse(space: Workspace, replies: list[Reply], expect: str = "", memory: bool = False, **flags: Any) -> Run:
    """Runs one prompt against `replies` and checks that the last request carries `expect`."""
    last: list[Request] = []

    def script(request: Request) -> Reply:
        last[:] = [request]
        return replies[min(request.index, len(replies) - 1)]

    with ModelServer(script, keep_requests=False) as server:
        space.point_at(server.url)
        run = space.run(space.command("go", **flags), measure_memory=memory)
    require(run.code == 0 and server.count >= len(replies), run, f"exit {run.code} after {server.count} requests")
    require(END.encode() in run.stdout or b"\\u046a" in run.stdout.lower(), run, "the final reply was not printed")
    require(expect.encode() in last[0].body, run, f"the model never saw {expect!r}")
    return run


def fresh(setup: Setup, plan: Callable[[Workspace], list[Reply]], expect: str = "", **flags: Any) -> Figures:
    """Times `plan` in a new workspace each run."""
    sizes = {}

    def once(memory: bool) -> Run:
        with setup.workspace() as space:
            run = converse(space, [*plan(space)], expect, memory, **flags)
            sizes["session KiB"] = sum(path.stat().st_size for path in space.session_files()) / 1024
            require(sizes["session KiB"], run, "no session was saved")
            return run

    return timed(setup, once) | sizes


def reads(space: Workspace, turns: int, seed: int) -> list[Reply]:
    if space.agent.is_codex:
        raise Unsupported
    for i in range(turns):
        (space.project / f"f{i}.rs").write_text(f"// file-{i}-of-{turns}\n{source_text(100, seed + i)}")
    return [Reply(["Reading ", "the ", "next ", "file."], [("read", {"path": f"f{i}.rs"})]) for i in range(turns)] + [
        Reply([END])
    ]


def one_shot(setup: Setup) -> Figures:
    """`-p` with a one-word answer, session saved: start-up to exit."""
    with setup.workspace() as space:
        many = Setup(setup.agent, runs=setup.runs * 5)
        return timed(many, lambda memory: converse(space, [Reply([END])], memory=memory))


def read_loop(setup: Setup) -> Figures:
    """200 turns, each reading a 4 KiB file."""
    turns = setup.size(200)
    return fresh(setup, lambda space: reads(space, turns, setup.seed), f"file-{turns - 1}-of")


def shell_loop(setup: Setup) -> Figures:
    """100 turns, each running a short command."""
    turns = setup.size(100)

    def plan(space: Workspace) -> list[Reply]:
        return [Reply((), [space.shell_call(f"echo out-$(({i}+1))")]) for i in range(turns)] + [Reply([END])]

    return fresh(setup, plan, f"out-{turns}")


def big_write(setup: Setup) -> Figures:
    """One `write` call whose 100 KiB argument streams in 24-byte pieces, then an edit of that file."""
    if setup.agent.is_codex:
        raise Unsupported
    content = source_text(setup.size(2400), setup.seed) + "// before\n"
    edit = {"path": "big.rs", "edits": [{"oldText": "// before", "newText": "// after"}]}
    replies = [
        Reply((), [("write", {"path": "big.rs", "content": content})]),
        Reply((), [("edit", edit)]),
        Reply((), [("bash", {"command": "tail -n 1 big.rs | tr a-z A-Z"})]),
        Reply([END]),
    ]
    return fresh(setup, lambda _: replies, "// AFTER")


def stream_json(setup: Setup) -> Figures:
    """A 10,000-delta answer in JSON event mode."""
    reply = Reply(markdown_deltas(setup.size(10_000), setup.seed))
    return fresh(setup, lambda _: [reply], events=True)


def shell_flood(setup: Setup) -> Figures:
    """A command that prints 100 MB."""
    command = f"yes 'a line of build output' | head -c {setup.size(100_000_000)}; echo last-$((6*7))"
    return fresh(setup, lambda space: [Reply((), [space.shell_call(command)]), Reply([END])], "last-42")


def resume(setup: Setup) -> Figures:
    """`-c -p` on a saved session of 500 tool turns."""
    with setup.workspace() as space:
        converse(space, reads(space, setup.size(500), setup.seed))
        return timed(setup, lambda memory: converse(space, [Reply([END])], "file-0-of", memory, resume=True))


def tui_start(setup: Setup) -> Figures:
    """Launch until the editor shows a key; then three idle seconds."""
    with setup.workspace() as space, ModelServer(lambda _: Reply([END])) as server:
        space.point_at(server.url)
        starts = []
        for _ in range(setup.runs * 2 + 1):
            with Terminal(space, space.command()) as terminal:
                starts.append(terminal.wait_until_typing_works())
        with Terminal(space, space.command()) as terminal:
            terminal.wait_until_typing_works()
            terminal.watch(2)
            before = terminal.cpu()
            terminal.watch(3)
            idle = terminal.cpu() - before
            return {
                "ready ms": statistics.median(starts) * 1e3,
                "idle cpu ms": idle * 1e3,
                "peak MiB": terminal.peak_kib() / 1024,
            }


def tui_stream(setup: Setup) -> Figures:
    """A 4,000-delta markdown answer with code, one delta a millisecond."""
    reply = Reply(markdown_deltas(setup.size(4000), setup.seed), pause=0.001)
    with setup.workspace() as space, ModelServer(lambda _: reply) as server:
        space.point_at(server.url)
        with Terminal(space, space.command()) as terminal:
            terminal.wait_until_typing_works()
            terminal.watch(1.5)
            cpu, drawn = terminal.cpu(), terminal.drawn
            terminal.type("\r")
            require(terminal.watch(240, END), None, "the end of the answer was never drawn")
            return {
                "cpu ms": (terminal.cpu() - cpu) * 1e3,
                "drawn KiB": (terminal.drawn - drawn) / 1024,
                "peak MiB": terminal.peak_kib() / 1024,
            }


def tui_resume(setup: Setup) -> Figures:
    """`-c` on a session of 500 tool turns: launch until typing works, then key-to-screen latency."""
    with setup.workspace() as space:
        converse(space, reads(space, setup.size(500), setup.seed))
        with Terminal(space, space.command(resume=True)) as terminal:
            require(terminal.watch(120, END), None, "the last answer was never drawn")
            ready = terminal.wait_until_typing_works()
            terminal.watch(2)
            latencies = terminal.key_latencies()
            return {
                "ready ms": ready * 1e3,
                "key ms": statistics.median(latencies) * 1e3,
                "peak MiB": terminal.peak_kib() / 1024,
            }


WORKLOADS = [
    one_shot,
    read_loop,
    shell_loop,
    big_write,
    stream_json,
    shell_flood,
    resume,
    tui_start,
    tui_stream,
    tui_resume,
]
