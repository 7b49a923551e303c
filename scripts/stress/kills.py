"""SIGKILL at random moments. Whatever rpi had acknowledged must still be there."""

from __future__ import annotations

import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rig import Ended, Rig, bash, lines, require, rig, work

KILLED = -9


def moments(run: Callable[[], object], tally: Counter[str], kills: int) -> Iterator[float]:
    """Moments within the time that `run` takes, until the tally has this many kills."""
    start = time.monotonic()
    for _ in range(3):
        run()
    span = (time.monotonic() - start) / 3
    while tally["kills"] < kills:
        yield random.uniform(0, span)


def changes(name: str) -> str:
    return work(
        ("write", {"path": "a.txt", "content": f"{name} old\n" + "line\n" * 200}),
        bash(f"mkdir -p sub; echo {name} > sub/{name}"),
        ("edit", {"path": "a.txt", "oldText": "old", "newText": "new"}),
        ("read", {"path": "a.txt"}),
    )


def check_acknowledged(scratch: Rig, ended: Ended, name: str) -> None:
    stored = "".join(path.read_text() for path in scratch.sessions())
    for event in ended.events():
        if event["type"] == "session_entry_committed":
            require(event["entryId"] in stored, f"lost: {event}")
        elif event["type"] == "response":
            require(event["success"] and f"{name}-{event['command']}" in stored, f"lost: {event}")


def sessions(binary: Path) -> str:
    """Runs with tool calls. Each session is killed many times, and after some of the kills undo is tried."""
    tally: Counter[str] = Counter()

    def prompt(scratch: Rig, name: str, kill_after: float | None = None) -> Ended:
        commands = lines(
            {"type": "set_session_name", "name": f"{name}-set_session_name"},
            {"type": "prompt", "message": changes(f"{name}-prompt")},
            {"type": "append_entry", "customType": f"{name}-append_entry"},
            {"type": "queue_message", "message": f"{name}-queue_message"},
        )
        return scratch.run("--mode", "rpc", "--session-id", "s", stdin=commands, kill_after=kill_after)

    with rig(binary) as trial:
        times = moments(lambda: prompt(trial, "trial").ok(), tally, 500)
        while batch := [moment for _, moment in zip(range(10), times)]:
            with rig(binary) as scratch:
                scratch.run("--session-id", "s", "-p", "hi").ok()
                for moment in batch:
                    name, before = f"{random.getrandbits(32):x}", scratch.files()
                    ended = prompt(scratch, name, moment)
                    tally["kills"] += ended.code == KILLED
                    check_acknowledged(scratch, ended, name)
                    # A short command outlives rpi.
                    time.sleep(0.02)
                    for stray in scratch.project.glob(".rpi-*"):
                        tally["temporary files left"] += 1
                        stray.unlink()
                    after = scratch.files()
                    require(after.get("a.txt", b"line\n" * 200).count(b"line") == 200, "half a file")
                    if after != before and random.random() < 0.5:
                        tally["undone"] += 1
                        undo = scratch.run("undo", "--yes")
                        require(scratch.files() == before, (undo, before.keys() ^ scratch.files().keys()))
                require(scratch.run("--session-id", "s", "-p", "hi").ok().out.startswith("Done."), "no answer")
                (session,) = scratch.sessions()
                numbers = [json.loads(line)["seq"] for line in session.read_text().splitlines()[1:]]
                require(numbers == sorted(set(numbers)), "seq does not rise")
    return str(dict(tally))


def config(binary: Path) -> str:
    """Keys, settings and trust. Each file holds the old value or the new, and all else that it held."""
    tally: Counter[str] = Counter()
    with rig(binary) as scratch:

        def login(value: bool, moment: float | None) -> Ended:
            return scratch.run(
                "auth", "login", "--provider", "openai", stdin=f"key-{value}".encode(), kill_after=moment
            )

        def setting(value: bool, moment: float | None) -> Ended:
            command = lines({"type": "set_auto_compaction", "enabled": value})
            return scratch.run("--mode", "rpc", "--no-session", stdin=command, kill_after=moment)

        def trust(value: bool, moment: float | None) -> Ended:
            return scratch.run("trust", "yes" if value else "no", kill_after=moment)

        scratch.run("auth", "login", "--provider", "anthropic", stdin=b"another").ok()
        files = scratch.home / ".rpi/auth.json", scratch.agent / "settings.json", scratch.agent / "trust.json"
        for number, (change, file) in enumerate(zip([login, setting, trust], files), 1):
            texts = {}
            for value in False, True:
                change(value, None).ok()
                texts[value] = file.read_text()
            require(texts[False] != texts[True], f"{file} did not change")
            for moment in moments(partial(change, True, None), tally, 100 * number):
                value = file.read_text() == texts[False]
                ended = change(value, moment)
                tally["kills"] += ended.code == KILLED
                acknowledged = ended.code == 0 or "Saved" in ended.out or '"success":true' in ended.out
                require(file.read_text() in ([texts[value]] if acknowledged else texts.values()), (file, ended))
                tally["killed after the write"] += ended.code == KILLED and file.read_text() == texts[value]
        left = [path for path in scratch.home.rglob(".tmp*")]
        require(len(left) <= len(files), f"{len(left)} temporary files were left, some with keys in them")
    return str(dict(tally))


def undo(binary: Path) -> str:
    """Undo and redo. Every file is whole, and running the same one again completes it."""
    tally: Counter[str] = Counter()
    with rig(binary) as scratch:
        for number in range(60):
            (scratch.project / f"f{number}").write_text(f"old {number}\n" * 500)
        states = {"undo": scratch.files()}
        scratch.run("-p", work(bash("sed -i s/old/new/ f*; rm f1?; mkdir d; mv f2? d; echo new > g"))).ok()
        states["redo"] = scratch.files()
        order = ["undo", "redo"]

        def restore(moment: float | None = None) -> Ended:
            order.reverse()
            return scratch.run(order[1], "--yes", kill_after=moment)

        for moment in moments(lambda: restore().ok(), tally, 200):
            ended, verb, now = restore(moment), order[1], scratch.files()
            tally["kills"] += ended.code == KILLED
            tally["halfway"] += now not in states.values()
            for name in states["undo"].keys() | states["redo"].keys():
                require(now.get(name) in [state.get(name) for state in states.values()], f"{name} is not whole")
            again = scratch.run(verb, "--yes") if ended.code == KILLED else ended
            require(scratch.files() == states[verb], (verb, again, scratch.files().keys() ^ states[verb].keys()))
    return str(dict(tally))
