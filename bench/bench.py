#!/usr/bin/env python3
"""Times coding agents side by side against a scripted local model. Linux only; needs GNU time.

    bench.py ours=target/release/rpi rpi=PEERS/bin/rpi pi=PEERS/node_modules/.bin/pi [--only one-shot,resume]

The first agent is the subject. The last column is the best peer's figure over the subject's.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import interface_workloads
import project_workloads
import session_workloads
import workloads
from agents import Agent
from targets import SIZE_MIB, TARGETS
from workloads import Figures, Setup, Unsupported, WrongResult

WORKLOADS = {
    workload.__name__.replace("_", "-"): workload
    for module in (workloads, session_workloads, project_workloads, interface_workloads)
    for workload in module.WORKLOADS
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("agents", nargs="+", metavar="LABEL=BINARY")
    parser.add_argument("--only", default=",".join(TARGETS), help="comma-separated workloads, or all")
    parser.add_argument(
        "--api", default="anthropic-messages", choices=["anthropic-messages", "openai-completions", "openai-responses"]
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every workload's size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--check", action="store_true", help="fail where a lead is under its target")
    args = parser.parse_args()
    agents = [Agent(label, Path(binary).absolute()) for label, binary in (pair.split("=", 1) for pair in args.agents)]

    print("| workload | figure | " + " | ".join(agent.label for agent in agents) + " | lead |")
    print("|---|---|" + "---:|" * (len(agents) + 1))
    failures, shortfalls = [], []
    for name in WORKLOADS if args.only == "all" else args.only.split(","):
        results: list[Figures] = []
        for agent in agents:
            try:
                results.append(WORKLOADS[name](Setup(agent, args.api, args.scale, args.seed, args.runs)))
            except Unsupported:
                results.append({})
            except (WrongResult, OSError) as error:
                results.append({})
                failures.append((agent, f"{name}: {agent.label} failed: {error}"))
        for figure in dict.fromkeys(key for result in results for key in result):
            ours, *peers = (result.get(figure) for result in results)
            best = min((value for value in peers if value is not None), default=None)
            lead = f"{best / ours:.1f}x" if ours and best is not None else ""
            target = TARGETS.get(name, {}).get(figure)
            if args.check and target and ours is not None and (best is None or best < ours * target):
                shortfalls.append(f"{name} {figure} {lead or 'no peer'} < {target}x")
            cells = " | ".join("-" if value is None else f"{value:,.1f}" for value in (ours, *peers))
            print(f"| {name} | {figure} | {cells} | {lead} |", flush=True)
    if args.check and (size := agents[0].binary.stat().st_size / 2**20) >= SIZE_MIB:
        shortfalls.append(f"the executable's {size:.2f} MiB >= {SIZE_MIB}")
    for _, message in failures:
        print(message)
    if shortfalls:
        print("short: " + "; ".join(shortfalls))
    # A lead means nothing if the best peer dropped out, so under --check any failure counts.
    return int(bool(shortfalls) or any(args.check or agent is agents[0] for agent, _ in failures))


if __name__ == "__main__":
    raise SystemExit(main())
