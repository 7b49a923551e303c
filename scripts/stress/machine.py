"""A machine that is full, locked down, changing or busy."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kills import changes, check_acknowledged
from rig import PATIENCE, Rig, bash, finish, lines, require, rig, work


def full_disk(binary: Path) -> str:
    """Leaves a little more room each time, so that one write after another is the first to fail."""
    failures = 0
    for pages in range(40):
        with rig(binary, ["-t", "tmpfs", "-o", "size=2m", "tmpfs"]) as scratch:
            (scratch.project / "a.txt").write_text("mine\n" * 1000)
            scratch.run("--session-id", "s", "-p", "hi").ok()
            scratch.run("auth", "login", "--provider", "openai", stdin=b"first").ok()
            filler, before = scratch.root / "filler", scratch.files()
            with suppress(OSError):
                filler.write_bytes(bytes(2 << 20))
            os.truncate(filler, filler.stat().st_size - pages * 4096)

            prompt = lines({"type": "prompt", "message": changes("x-prompt")})
            ended = scratch.run("--mode", "rpc", "--session-id", "s", stdin=prompt)
            failed = '"outcome":"completed"' not in ended.out
            failures += failed
            require(not failed or "No space left" in ended.out + ended.err, ended)
            if not failed:
                check_acknowledged(scratch, ended, "x")
            text = scratch.files()["a.txt"]
            require(text == before["a.txt"] or text.count(b"line") == 200, "half a file")
            login = scratch.run("auth", "login", "--provider", "openai", stdin=b"second")
            key = json.loads((scratch.home / ".rpi/auth.json").read_text())["openai"]["key"]
            require(key == "second" if login.code == 0 else login.refuses("No space left") and key == "first", key)

            os.truncate(filler, 0)
            if scratch.files() != before:
                undo = scratch.run("undo", "--yes")
                warned = "undo" in ended.err.lower() or "checkpoint" in ended.err
                require(scratch.files() == before or warned, (pages, undo, ended.err))
            require("damaged" not in scratch.run("--session-id", "s", "-p", "hi").ok().err, "a damaged session")
    require(0 < failures < 40, f"{failures} of 40 runs failed")
    return f"{failures} of 40 runs ran out of room"


def read_only_home(binary: Path) -> str:
    with rig(binary) as scratch:
        scratch.drop_privileges()
        scratch.run("-p", "hi").ok()
        subprocess.run(["chmod", "-R", "a-w", scratch.home], check=True)
        scratch.run("-p", "hi").refuses("--no-session")
        scratch.run("-c", "-p", "hi").refuses("Permission denied")
        scratch.run("auth", "login", "--provider", "openai", stdin=b"key").refuses("Permission denied")
        scratch.run("trust").refuses("Permission denied")
        scratch.run("sessions").ok()
        for flags in ["--no-session"], ["--session-dir", str(scratch.temp)]:
            ended = scratch.run(*flags, "-p", changes("x")).ok()
            require("x new" in ended.out and "Permission denied" in ended.err, ended)
    return "refused or warned"


def unprivileged(binary: Path) -> str:
    """The sandbox and the file tools, for a user whom permissions bind."""
    with rig(binary) as scratch:
        (scratch.project / "closed").mkdir()
        for name, mode in ("read-only", 0o444), ("secret", 0), ("closed/file", 0o644):
            (scratch.project / name).write_text("old")
            (scratch.project / name).chmod(mode)
        (scratch.project / "closed").chmod(0o555)
        scratch.drop_privileges()
        edit = {"oldText": "old", "newText": "new"}
        for call, result in [
            (bash("touch a $TMPDIR/a && echo made"), "made"),
            (bash("touch ~/a"), "The sandbox may have blocked"),
            (bash("cat ~/.rpi/agent/models.json"), "The sandbox may have blocked"),
            (bash("cat /proc/$PPID/environ"), "Permission denied"),
            (("edit", {"path": "read-only", **edit}), "Permission denied"),
            (("edit", {"path": "closed/file", **edit}), "Made 1 edit"),
            (("read", {"path": "secret"}), "Permission denied"),
            (("grep", {"pattern": "absent"}), "Not everything could be searched"),
        ]:
            ended = scratch.run("--tools", "read,edit,bash,grep", "-p", work(call)).ok()
            require(result in ended.out, (call, ended))
        scratch.run("-p", work(bash("chmod u+w closed; rm -rf closed read-only"))).ok()
        scratch.run("undo", "--yes").ok()
        require((scratch.project / "closed/file").read_text() == "new", "undo missed a closed folder")
        scratch.run("--allow-write", str(scratch.home), "-p", work(bash("rm -rf ~/.rpi; mv ~/.rpi ~/a"))).ok()
        require((scratch.agent / "models.json").exists(), "a command removed rpi's own folder")
    return "confined"


def deleted_folder(binary: Path) -> str:
    with rig(binary) as scratch:
        process = scratch.start("--mode", "rpc", "--session-id", "s")
        assert process.stdout
        process.stdout.readline()
        scratch.project.rmdir()
        said = finish(process, lines({"type": "prompt", "message": changes("x")})).ok().out
        require("no longer exists" in said and '"outcome":"completed"' in said, said[-1500:])
        scratch.run("--session", "s", "-p", "hi", cwd=scratch.temp).ok()

        scratch.project.mkdir()
        inside = 'rmdir "$PWD"; exec "$0" -p hi'
        gone = subprocess.run(
            ["sh", "-c", inside, binary],
            cwd=scratch.project,
            env={"HOME": str(scratch.home)},
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
        require(gone.returncode == 2 and b"working folder is gone" in gone.stderr, gone)

        scratch.project.mkdir()
        (scratch.project / "mine").write_text("text")
        scratch.run("--sandbox", "off", "-p", work(bash('rm -r "$PWD"'))).ok()
        scratch.project.mkdir(exist_ok=True)
        require(scratch.run("undo", "--yes").ok() and scratch.files() == {"mine": b"text"}, "undo lost the project")

        remove = work(bash("rm -r ~/.rpi/agent/sessions ~/.rpi/agent/checkpoints"), bash("touch a"))
        scratch.run("--sandbox", "off", "-p", remove)
        shutil.rmtree(scratch.temp)
        require("Done." in scratch.run("-p", work(bash("seq 100000"))).ok().out, "no temp folder")
    return "carried on"


def eight_processes(binary: Path) -> str:
    """One home, and for each two processes one project."""

    def worker(scratch: Rig, number: int) -> None:
        project = scratch.root / f"project{number // 2}"
        for turn in range(12):
            name = f"{number}-{turn}"
            prompt = work(("write", {"path": name, "content": name}), bash(f"cp {name} {name}.copy"))
            ended = scratch.run("--session-id", f"s{number}", "-ne", "-p", prompt, cwd=project).ok()
            require(not ended.err, ended)
            scratch.run("mcp", "add", f"server{name}", "--", "true").ok()
            (scratch.root / name).mkdir()
            scratch.run("trust", cwd=scratch.root / name).ok()
            shared = scratch.run("--session-id", "shared", "-ne", "-p", f"<{name}>")
            if shared.code == 0:
                acknowledged.append(f"<{name}>")
            else:
                shared.refuses("another rpi has this session open")

    acknowledged: list[str] = []
    with rig(binary) as scratch, ThreadPoolExecutor(8) as pool:
        for number in range(4):
            (scratch.root / f"project{number}").mkdir()
        list(pool.map(worker, [scratch] * 8, range(8)))
        require(len(json.loads((scratch.agent / "trust.json").read_text())) == 96, "a decision on trust was lost")
        require(len(json.loads((scratch.agent / "mcp.json").read_text())["mcpServers"]) == 96, "a server was lost")
        shared = [path for path in scratch.sessions() if path.name.endswith("_shared.jsonl")]
        require(len(shared) == 1, f"{len(shared)} sessions have one id")
        require(all(prompt in shared[0].read_text() for prompt in acknowledged), "a prompt was lost")
    return f"{len(acknowledged)} of 96 prompts got the shared session"
