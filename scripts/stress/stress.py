"""Tries to make rpi lose something. See docs/testing.md."""

from __future__ import annotations

import argparse
import random
import resource
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import kills
import limits
import machine
from rig import Fault

TRIALS: dict[str, Callable[[Path], str]] = {
    "kill-sessions": kills.sessions,
    "kill-config": kills.config,
    "kill-undo": kills.undo,
    "full-disk": machine.full_disk,
    "read-only-home": machine.read_only_home,
    "unprivileged": machine.unprivileged,
    "deleted-folder": machine.deleted_folder,
    "eight-processes": machine.eight_processes,
    "limit-prompts": limits.prompts,
    "limit-protocols": limits.protocols,
    "limit-answers": limits.answers,
    "limit-files": limits.files,
    "limit-servers": limits.servers,
    "limit-tools": limits.tools,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("trials", nargs="*", help=f"those whose names start so, of: {', '.join(TRIALS)}")
    arguments = parser.parse_args()
    # rpi inherits the cap.
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    random.seed(1)
    faults = 0
    for name, trial in TRIALS.items():
        if name.startswith(tuple(arguments.trials) or ""):
            start = time.monotonic()
            try:
                outcome = trial(arguments.binary.resolve())
            except Fault as fault:
                faults, outcome = (
                    faults + 1,
                    f"FAULT at line {traceback.extract_tb(fault.__traceback__)[1].lineno}: {fault}",
                )
            print(f"{name} ({time.monotonic() - start:.0f} s): {outcome}", flush=True)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
