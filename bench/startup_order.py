#!/usr/bin/env python3
"""Lists the functions that ordinary runs call, for the linker to put side by side.

Needs a valgrind that knows Landlock, such as 3.27.

cargo rustc --release -p rpi-cli --bin rpi -- -C strip=none
bench/startup_order.py target/release/rpi > crates/rpi-cli/startup-order.txt
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from agents import Agent, Workspace
from model_server import ModelServer, Reply
from terminal import Terminal
from workloads import END, markdown_deltas, require

APIS = ["anthropic-messages", "openai-completions", "openai-responses"]
EDIT = {"path": "a.rs", "edits": [{"oldText": "one", "newText": "two"}]}
ANSWER = Reply(markdown_deltas(300, 0))
COMMAND = Reply((), [("bash", {"command": "seq 100000"})])
CALLS = [
    Reply(["Reading."], [("read", {"path": "README.md"})]),
    COMMAND,
    Reply((), [("write", {"path": "a.rs", "content": "// one\n"})]),
    Reply((), [("edit", EDIT)]),
    ANSWER,
]


@dataclass
class Use:
    replies: list[Reply]
    events: bool = False
    continued: bool = False
    interface: bool = False


# The lightest come first, so that they touch the fewest pages.
USES = [
    Use([Reply([END])]),
    Use([ANSWER], events=True),
    Use([COMMAND, Reply([END])]),
    Use(CALLS, events=True, continued=True),
    Use([], interface=True),
    Use(CALLS, continued=True, interface=True),
]


def called(agent: Agent, api: str, use: Use) -> set[str]:
    """The symbols that run."""
    replies = use.replies
    with Workspace(agent, api) as space, ModelServer(lambda request: replies[request.index % len(replies)]) as server:
        space.point_at(server.url)
        (space.project / "README.md").write_text("Hello.\n")
        valgrind = [
            "valgrind",
            "-q",
            "--tool=callgrind",
            "--demangle=no",
            f"--callgrind-out-file={space.root}/calls.%p",
        ]
        for again in (False, True)[: 1 + use.continued]:
            if use.interface:
                with Terminal(space, valgrind + space.command(resume=again)) as terminal:
                    terminal.wait_until_typing_works()
                    terminal.watch(1)
                    if replies:
                        terminal.type("\r")
                        require(terminal.watch(60, END), None, "the answer was never drawn")
                    terminal.watch(2)
                    terminal.process.terminate()
                    terminal.process.wait()
            else:
                run = space.run(valgrind + space.command("go", resume=again, events=use.events))
                require(run.code == 0, run, "the run failed")
        text = "".join(path.read_text() for path in space.root.glob("calls.*"))
    return set(re.findall(r"^c?fn=\(\d+\) ([^'\n]+)", text, re.MULTILINE))


def pattern(symbol: str) -> str:
    """Without what differs between builds of one source: a numbered suffix, and the crates' hashes."""
    return re.sub(r"^(_R[^.]*).*", r"\1*", re.sub(r"Cs[0-9A-Za-z]+_", "Cs*_", symbol))


def main() -> None:
    agent = Agent("ours", Path(sys.argv[1]).absolute())
    # The linker folds identical functions, and may keep any one of their names.
    names_at, address_of = defaultdict(list), {}
    for line in subprocess.check_output(["nm", "--defined-only", agent.binary], text=True).splitlines():
        address, kind, name = line.split()
        if kind in "tT":
            names_at[address].append(name)
            address_of[name] = address

    print("# Made by bench/startup_order.py.")
    listed: set[str] = set()
    for use in USES:
        symbols = set().union(*(called(agent, api, use) for api in APIS[: 1 if use.interface else 3]))
        new = {
            pattern(name) for symbol in symbols & address_of.keys() for name in names_at[address_of[symbol]]
        } - listed
        print("", *sorted(new), sep="\n")
        listed |= new


if __name__ == "__main__":
    main()
