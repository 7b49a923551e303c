"""Drives an agent's TUI through a pseudo-terminal and times what it draws."""

from __future__ import annotations

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import threading
import time
from typing import Self

from agents import Workspace, peak_kib

# What a terminal answers to the queries that TUIs send at start-up.
ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
    b"\x1b[c": b"\x1b[?62;22c",
}


class Terminal:
    """Markers are single rare characters, because a diffing renderer may split a word across writes."""

    def __init__(self, workspace: Workspace, command: list[str]) -> None:
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        modes = termios.tcgetattr(child)
        modes[3] &= ~termios.ECHO  # so that only the agent can show a typed key
        termios.tcsetattr(child, termios.TCSANOW, modes)
        self.drawn = 0
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            cwd=workspace.project,
            env=workspace.env,
            stdin=child,
            stdout=child,
            stderr=child,
        )
        os.close(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.fd)

    def type(self, text: str) -> None:
        data = memoryview(text.encode())
        while data:
            data = data[os.write(self.fd, data) :]

    def watch(self, seconds: float, marker: str | None = None) -> bool:
        """Reads output for `seconds`, or until `marker` is drawn. Returns whether it was."""
        deadline, tail = time.perf_counter() + seconds, b""
        while (left := deadline - time.perf_counter()) > 0 and select.select([self.fd], [], [], left)[0]:
            data = os.read(self.fd, 1 << 16)
            self.drawn += len(data)
            for _, answer in sorted((data.find(query), answer) for query, answer in ANSWERS.items() if query in data):
                os.write(self.fd, answer)
            if marker and marker.encode() in tail + data:
                return True
            tail = data[-3:]
        return False

    def wait_until_typing_works(self, timeout: float = 120) -> float:
        """Seconds from launch until the editor shows a typed key. Keys are resent, as start-up may drop them."""
        while (elapsed := time.perf_counter() - self.started) < timeout:
            self.type("Ж")
            if self.watch(max(0.002, elapsed / 10), "Ж"):
                return time.perf_counter() - self.started
        raise TimeoutError("the editor never showed a typed key")

    def paste(self, text: str, key: str) -> float:
        """Seconds from the start of a paste until the key after it is drawn."""
        start = time.perf_counter()
        threading.Thread(target=self.type, args=(f"\x1b[200~{text}\x1b[201~{key}",), daemon=True).start()
        if not self.watch(60, key):
            raise TimeoutError("the key after the paste was never drawn")
        elapsed = time.perf_counter() - start
        self.watch(0.3)
        return elapsed

    def key_latencies(self) -> list[float]:
        """Seconds from each of some keys until it is drawn."""
        latencies = []
        for key in "αβγδεζηθικλνξορστυφχψω":
            start = time.perf_counter()
            self.type(key)
            if not self.watch(10, key):
                raise TimeoutError("a typed key was never drawn")
            latencies.append(time.perf_counter() - start)
            self.watch(0.08)
        return latencies

    def cpu(self) -> float:
        return time.clock_gettime((~self.process.pid << 3) | 2)  # the kernel's CPU clock for that process

    def peak_kib(self) -> int:
        return peak_kib(self.process.pid)
