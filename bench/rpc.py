"""Drives an agent's RPC mode."""

from __future__ import annotations

import json
import subprocess
from typing import Any, Self

from agents import Workspace
from model_server import Json


class Rpc:
    """A running `--mode rpc` process. Use as a context manager."""

    def __init__(self, workspace: Workspace, *flags: str, command: list[str] | None = None) -> None:
        command = command or [*workspace.command(), "--mode", "rpc", *flags]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, cwd=workspace.project, env=workspace.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def call(self, kind: str, until: str = "response", **arguments: Any) -> Json:
        """Sends a command, and returns the first line of type `until` that follows."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps({"type": kind, **arguments}).encode() + b"\n")
        self.process.stdin.flush()
        for line in self.process.stdout:
            event: Json = json.loads(line)
            if event["type"] == until:
                return event
        raise OSError(f"the agent ended before answering {kind}")
