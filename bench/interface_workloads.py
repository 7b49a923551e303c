"""Workloads on the interface, here and in remote mode."""

from __future__ import annotations

import json
import os
import select
import statistics
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agents import Workspace, peak_kib
from model_server import ModelServer, Reply, Request
from terminal import Terminal
from workloads import END, Figures, Setup, Unsupported, markdown_deltas, require, source_text


def paste(setup: Setup) -> Figures:
    """A paste of 1 MB, until the key typed after it shows."""
    text = source_text(setup.size(23_000), setup.seed)
    with setup.workspace() as space, ModelServer(lambda _: Reply([END])) as server:
        space.point_at(server.url)
        with Terminal(space, space.command()) as terminal:
            terminal.wait_until_typing_works()
            terminal.watch(1.5)
            return {"wall ms": statistics.median(terminal.paste(text, key) for key in "ѬѮѰѲѴ") * 1e3}


def tui_code(setup: Setup) -> Figures:
    """A code block of 5,000 lines, one line a millisecond."""
    lines = source_text(setup.size(5000), setup.seed).splitlines(keepends=True)
    reply = Reply(["```rust\n", *lines, f"```\n\n{END}"], pause=0.001)
    with setup.workspace() as space, ModelServer(lambda _: reply) as server:
        space.point_at(server.url)
        with Terminal(space, space.command()) as terminal:
            terminal.wait_until_typing_works()
            terminal.watch(1.5)
            cpu = terminal.cpu()
            terminal.type("\r")
            require(terminal.watch(240, END), None, "the end of the answer was never drawn")
            return {"cpu ms": (terminal.cpu() - cpu) * 1e3, "peak MiB": terminal.peak_kib() / 1024}


@contextmanager
def remote_server(space: Workspace) -> Iterator[tuple[int, list[str]]]:
    """The server's process id, and the command that connects to it."""
    if not space.agent.is_rpi:
        raise Unsupported
    binary = str(space.agent.binary)
    command = [binary, "--server", "--port", "0"]
    with subprocess.Popen(command, cwd=space.project, env=space.env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            if not select.select([server.stdout], [], [], 2)[0]:
                raise Unsupported
            words = os.read(server.stdout.fileno(), 4096).decode().split()
            yield server.pid, [binary, "--connect", words[3], "--token", words[5]]
        finally:
            server.terminate()


def remote_keys(setup: Setup) -> Figures:
    """Launch and key-to-screen latency of a remote client."""
    with setup.workspace() as space, ModelServer(lambda _: Reply([END])) as server:
        space.point_at(server.url)
        with remote_server(space) as (_, connect), Terminal(space, connect) as terminal:
            ready = terminal.wait_until_typing_works()
            terminal.watch(0.5)
            return {"ready ms": ready * 1e3, "key ms": statistics.median(terminal.key_latencies()) * 1e3}


def remote_crowd(setup: Setup) -> Figures:
    """200 sessions on one server, all streaming at once. Every client must get every character."""
    count, deltas = setup.size(200), markdown_deltas(500, setup.seed)
    everyone = threading.Barrier(count, timeout=120)

    def script(_: Request) -> Reply:
        everyone.wait()
        return Reply(deltas, pause=0.005)

    with setup.workspace() as space, ModelServer(script, keep_requests=False) as server:
        space.point_at(server.url)
        with remote_server(space) as (pid, connect):
            logs = [space.root / f"client-{i}" for i in range(count)]
            clients = []
            for log in logs:
                with log.open("wb") as out:
                    command = [*connect, "--mode", "json", "go"]
                    clients.append(subprocess.Popen(command, env=space.env, stdin=subprocess.DEVNULL, stdout=out))
            require({client.wait() for client in clients} == {0}, None, "a client failed")
            for log in logs:
                text = "".join(json.loads(line).get("delta", "") for line in log.read_bytes().splitlines())
                require(text == "".join(deltas), None, "a client lost text")
            return {"server peak MiB": peak_kib(pid) / 1024}


WORKLOADS = [paste, tui_code, remote_keys, remote_crowd]
