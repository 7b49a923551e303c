"""A scratch home and project, with a scripted model, in which to run rpi."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from model_server import Json, ModelServer, Raw, Reply, Request

NOBODY = 65534
PATIENCE = 60
Call = tuple[str, Json]
Script = Callable[[Request], Reply | Raw]


class Fault(Exception):
    """rpi did something that it must not."""


def require(holds: object, what: object) -> None:
    if not holds:
        raise Fault(str(what)[:1000])


@dataclass
class Ended:
    code: int
    out: str
    err: str

    def ok(self) -> Ended:
        require(self.code == 0, self)
        return self

    def refuses(self, cause: str) -> Ended:
        require(0 < self.code < 100 and cause in self.err and len(self.err) < 2000, f"wanted {cause!r}: {self}")
        return self

    def events(self) -> list[Json]:
        """A last line that was cut short acknowledged nothing."""
        return [json.loads(line) for line in self.out.split("\n")[:-1]]


def lines(*commands: Json) -> bytes:
    return "".join(json.dumps(command) + "\n" for command in commands).encode()


def work(*calls: Call) -> str:
    """A prompt that has the model make these calls, one a reply, and then repeat their results."""
    return "calls: " + json.dumps(calls)


def bash(command: str) -> Call:
    return "bash", {"command": command}


def obey(request: Request) -> Reply | Raw:
    """Follows the last prompt made by `work`. Like a provider, it refuses a call that has no result."""
    calls: list[Call] = []
    results: list[str] = []
    unanswered: set[str] = set()
    for message in request.json["messages"]:
        if unanswered and message["role"] == "assistant":
            break
        for block in message["content"]:
            if block["type"] == "tool_use":
                unanswered.add(block["id"])
            elif block["type"] == "tool_result":
                unanswered.discard(block["tool_use_id"])
                results.append(json.dumps(block["content"]))
            elif message["role"] == "user" and block["type"] == "text":
                text = block["text"]
                calls, results = json.loads(text.removeprefix("calls: ")) if text.startswith("calls: ") else [], []
    if unanswered:
        return Raw(400, b'{"error":{"message":"a call has no result"}}')
    return Reply(["Next."], [calls[len(results)]]) if len(results) < len(calls) else Reply(["Done.", *results])


class Rig:
    def __init__(self, binary: Path, root: Path, server: ModelServer) -> None:
        self.binary, self.root, self.server = binary, root, server
        self.home, self.project, self.temp = root / "home", root / "project", root / "temp"
        self.agent = self.home / ".rpi/agent"
        self.user: int | None = None
        for folder in self.agent, self.project, self.temp:
            folder.mkdir(parents=True)
        model = {"id": "m", "contextWindow": 500_000_000}
        provider = {"api": "anthropic-messages", "baseUrl": server.url, "apiKey": "key", "models": [model]}
        (self.agent / "models.json").write_text(json.dumps({"providers": {"local": provider}}))
        (self.agent / "settings.json").write_text('// mine\n{"defaultProvider": "local", "retry": {"maxRetries": 0}}')

    def drop_privileges(self) -> None:
        """Root may read and write anything, so from now on rpi runs as nobody."""
        if os.getuid() == 0:
            self.user, self.binary = NOBODY, Path(shutil.copy(self.binary, self.root / "rpi"))
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.root], check=True)

    def start(self, *arguments: str, cwd: Path | None = None) -> subprocess.Popen[bytes]:
        env = {"HOME": str(self.home), "TMPDIR": str(self.temp), "PATH": "/usr/bin:/bin", "RPI_OFFLINE": "1"}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [self.binary, *arguments],
            cwd=cwd or self.project,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            user=self.user,
            group=self.user,
            extra_groups=[] if self.user else None,
        )

    def run(
        self, *arguments: str, stdin: bytes = b"", kill_after: float | None = None, cwd: Path | None = None
    ) -> Ended:
        return finish(self.start(*arguments, cwd=cwd), stdin, kill_after)

    def sessions(self) -> list[Path]:
        return sorted(self.agent.glob("sessions/*/*.jsonl"))

    def files(self) -> dict[str, bytes]:
        found = (path for path in self.project.rglob("*") if path.is_file())
        return {str(path.relative_to(self.project)): path.read_bytes() for path in found}


def finish(process: subprocess.Popen[bytes], stdin: bytes = b"", kill_after: float | None = None) -> Ended:
    try:
        out, err = process.communicate(stdin, timeout=PATIENCE if kill_after is None else kill_after)
    except subprocess.TimeoutExpired:
        process.kill()
        out, err = process.communicate()
        require(kill_after is not None, f"it hung: {process.args!r}")
    ended = Ended(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
    require("panicked" not in ended.err, ended)
    return ended


@contextmanager
def rig(binary: Path, mount: Sequence[str] = ()) -> Iterator[Rig]:
    """The folder is outside the temp folders, which the sandbox leaves open. `mount` puts a file system on it."""
    parent = Path("/var/cache") if os.access("/var/cache", os.W_OK) else Path.home()
    with tempfile.TemporaryDirectory(prefix="rpi-stress-", dir=parent) as root, ModelServer(obey, False) as server:
        if mount:
            subprocess.run(["mount", *mount, root], check=True)
        try:
            yield Rig(binary, Path(root), server)
        finally:
            if mount:
                subprocess.run(["umount", "--lazy", root], check=True)
