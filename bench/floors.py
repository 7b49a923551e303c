#!/usr/bin/env python3
"""Times the system's own share of some workloads, with programs that do nothing else. Needs ripgrep."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import time
from pathlib import Path

from agents import Agent, Workspace
from project_workloads import plant_tree
from rpc import Rpc
from terminal import Terminal
from workloads import source_text


def run_ms(space: Workspace, runs: int, *command: str) -> float:
    return statistics.median(space.run([*command]).wall for _ in range(runs)) * 1e3


def paste_ms(space: Workspace) -> float:
    text = source_text(23_000, 0)
    size = len(f"\x1b[200~{text}\x1b[201~Ѭ".encode())
    script = f"stty raw; printf Ж; while head -c {size} >/dev/null; do printf Ѭ; done"
    with Terminal(space, ["sh", "-c", script]) as terminal:
        terminal.watch(5, "Ж")
        return statistics.median(terminal.paste(text, "Ѭ") for _ in range(9)) * 1e3


def key_ms(space: Workspace) -> float:
    with Terminal(space, ["sh", "-c", "stty raw; printf Ж; cat"]) as terminal:
        terminal.watch(5, "Ж")
        return statistics.median(terminal.key_latencies()) * 1e3


def echo_ms(space: Workspace) -> float:
    with Rpc(space, command=["cat"]) as rpc:
        times = []
        for _ in range(500):
            start = time.perf_counter()
            rpc.call("response")
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the flood's size")
    scale = parser.parse_args().scale
    with Workspace(Agent("none", Path("none"))) as space:
        save = ["dd", "if=/dev/zero", "of=log", "count=4", "conv=fdatasync"]
        print(f"start dd, write 2 KiB and sync it: {run_ms(space, 15, *save):.1f} ms")
        flood = f"yes 'a line of build output' | head -c {round(100_000_000 * scale)} | cat"
        print(f"a flood through cat: {run_ms(space, 5, 'sh', '-c', f'{flood} > /dev/null'):.0f} ms")
        print(f"a flood through cat into a file: {run_ms(space, 5, 'sh', '-c', f'{flood} > log.$$'):.0f} ms")
        print(f"a line through cat: {echo_ms(space) * 1e3:.0f} µs")
        print(f"a key through cat: {key_ms(space):.2f} ms")
        print(f"a paste of 1 MB into head: {paste_ms(space):.1f} ms")
        plant_tree(space.project, 100_000)
        subprocess.run(["git", "add", "."], cwd=space.project, check=True)
        print(f"git status of 100,000 files: {run_ms(space, 5, 'git', 'status', '--short', '-uall'):.0f} ms")
        print(f"ripgrep of 100,000 files: {run_ms(space, 5, 'rg', 'the-needle-[0-9]+', '.'):.0f} ms")


if __name__ == "__main__":
    main()
