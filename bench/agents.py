"""Starts a coding agent in a scratch home that points at a local model server."""

from __future__ import annotations

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

API_KEY = "sk-local-0123456789abcdef"


@dataclass(frozen=True)
class Agent:
    label: str
    binary: Path

    @property
    def is_codex(self) -> bool:
        return self.binary.name == "codex"

    @property
    def is_pi(self) -> bool:
        return self.binary.name == "pi"

    @property
    def is_rpi(self) -> bool:
        return not (self.is_codex or self.is_pi)

    @cached_property
    def is_old_rpi(self) -> bool:
        return self.is_rpi and b"0.16." in subprocess.check_output([self.binary, "--version"])


@dataclass
class Run:
    wall: float
    cpu: float
    code: int
    stdout: bytes
    stderr: bytes
    peak_kib: int | None


class Workspace:
    """A scratch home and project for one agent. Use as a context manager."""

    def __init__(self, agent: Agent, api: str = "anthropic-messages", context_window: int = 500_000_000) -> None:
        self.agent, self.api, self.context_window = agent, api, context_window
        self.root = Path(tempfile.mkdtemp(prefix="agent-bench-"))
        self.home, self.project = self.root / "home", self.root / "project"
        self.agent_folder = self.home / (".pi" if agent.is_pi else ".rpi") / "agent"
        self.project.mkdir()
        self.home.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "TMPDIR": str(self.root),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "RPI_OFFLINE": "1",
            "PI_OFFLINE": "1",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def point_at(self, url: str) -> None:
        if self.agent.is_codex:
            (self.home / ".codex").mkdir(exist_ok=True)
            (self.home / ".codex/config.toml").write_text(
                'model = "m"\nmodel_provider = "local"\napproval_policy = "never"\n'
                'sandbox_mode = "danger-full-access"\ncheck_for_update_on_startup = false\n'
                f'[analytics]\nenabled = false\n[projects."{self.project}"]\ntrust_level = "trusted"\n'
                f'[model_providers.local]\nname = "local"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
            )
            return
        model = {"id": "m", "contextWindow": self.context_window, "maxTokens": 8192, "input": ["text", "image"]}
        base = url if self.api == "anthropic-messages" else f"{url}/v1"
        provider = {"api": self.api, "baseUrl": base, "apiKey": API_KEY, "models": [model]}
        self.agent_folder.mkdir(parents=True, exist_ok=True)
        (self.agent_folder / "models.json").write_text(json.dumps({"providers": {"local": provider}}))

    def command(self, prompt: str | None = None, *, resume: bool = False, events: bool = False) -> list[str]:
        """The one-shot command for `prompt`, or the interactive one when there is none."""
        binary = str(self.agent.binary)
        if self.agent.is_codex:
            head = [binary, "exec", "--skip-git-repo-check"] if prompt else [binary, "--no-daemon"]
            return head + ["--json"] * events + ["resume", "--last"] * resume + ([prompt] if prompt else [])
        flags = ["--model", "local/m"] + ["--mode", "json"] * events + ["-c"] * resume
        return [binary, *flags] + (["-p", prompt] if prompt else [])

    def shell_call(self, command: str) -> tuple[str, dict[str, Any]]:
        return (
            ("exec_command", {"cmd": command, "login": False})
            if self.agent.is_codex
            else ("bash", {"command": command})
        )

    def run(self, command: list[str], *, measure_memory: bool = False, timeout: float = 300) -> Run:
        # A child's own peak-memory figure starts at its parent's, so GNU time stands in between.
        peak = self.root / "peak"
        wrapper = ["time", "-q", "-f", "%M", "-o", str(peak)] if measure_memory else []
        with open(self.root / "stdout", "w+b") as out, open(self.root / "stderr", "w+b") as err:
            before, start = _children_cpu(), time.perf_counter()
            process = subprocess.Popen(
                wrapper + command,
                cwd=self.project,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            if not wait_for_exit(process, timeout):
                os.killpg(process.pid, signal.SIGKILL)
            code = process.wait()
            wall, cpu = time.perf_counter() - start, _children_cpu() - before
            out.seek(0)
            err.seek(0)
            peak_kib = int(peak.read_text() or 0) if measure_memory else None
            return Run(wall, cpu, code, out.read(), err.read(), peak_kib)

    def session_files(self) -> list[Path]:
        return [path for path in self.root.rglob("*.jsonl") if "sessions" in path.parts]


def wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> bool:
    """Waits without the polling that `Popen.wait(timeout)` does, which would blur millisecond timings."""
    handle = os.pidfd_open(process.pid)
    try:
        return bool(select.select([handle], [], [], timeout)[0])
    finally:
        os.close(handle)


def peak_kib(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
