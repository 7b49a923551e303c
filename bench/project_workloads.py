"""Workloads on large files, large trees and a full configuration."""

from __future__ import annotations

import json
import os
import shutil
import ssl
import subprocess
import time
from pathlib import Path

from agents import Run, Workspace
from model_server import ModelServer, Reply
from terminal import Terminal
from workloads import END, Figures, Setup, Unsupported, converse, fresh, require, source_text, timed

PEERS = Path(os.environ.get("PEERS") or Path.home() / ".cache/agent-peers")
PLUGINS = ["todo", "ask_user", "token_usage"]

# The least that an MCP server can be, so that its own start costs next to nothing.
MCP_SERVER = r"""
while read -r line; do
  id=${line#*'"id":'}; id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},
      "serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"probe","inputSchema":{"type":"object"}}]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":"$result"}"
done
"""


def https(setup: Setup) -> Figures:
    """Launch until the first request arrives over TLS, with the system's roots and a local authority loaded."""
    if setup.agent.is_old_rpi:
        raise Unsupported  # it does not trust the authority in SSL_CERT_FILE
    with setup.workspace() as space:

        def openssl(name: str, *arguments: str) -> None:
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
            command = ["openssl", "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}", *arguments]
            subprocess.run(command, cwd=space.root, check=True, capture_output=True)

        openssl("ca")
        leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        openssl("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
        system_roots = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
        (space.root / "roots.pem").write_text(system_roots + (space.root / "ca.pem").read_text())
        space.env |= {"SSL_CERT_FILE": str(space.root / "roots.pem"), "NODE_EXTRA_CA_CERTS": str(space.root / "ca.pem")}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(space.root / "leaf.pem", space.root / "leaf.key")
        waits = []
        for _ in range(setup.runs * 3):
            with ModelServer(lambda _: Reply([END]), tls=tls) as server:
                space.point_at(server.url)
                start = time.monotonic()
                run = space.run([*space.command("go"), *["--timeout", "5"] * setup.agent.is_rpi], timeout=10)
                require(server.requests, run, "no request arrived")
                waits.append(server.requests[0].at - start)
        return {"first request ms": sorted(waits)[len(waits) // 2] * 1e3}


def loaded_start(setup: Setup) -> Figures:
    """`-p` with 50 skills and 3 published plugins, which pi runs without; then, where it has MCP, with 2 servers."""
    if setup.agent.is_codex:
        raise Unsupported
    with setup.workspace() as space:
        count = setup.size(50)
        for i in range(count):
            folder = space.agent_folder / "skills" / f"skill-{i}"
            folder.mkdir(parents=True)
            body = source_text(60, i)
            (folder / "SKILL.md").write_text(f"---\nname: skill-{i}\ndescription: For job {i}.\n---\n{body}")
        (space.agent_folder / "extensions").mkdir()
        for name in PLUGINS if setup.agent.is_rpi else []:
            shutil.copy(PEERS / "plugins" / f"librpi_{name}.so", space.agent_folder / "extensions")
        if setup.agent.is_rpi:
            converse(space, [Reply([END])], '"name":"todo"')

        def start(expect: str) -> Figures:
            many = Setup(setup.agent, runs=setup.runs * 3)
            return timed(many, lambda memory: converse(space, [Reply([END])], expect, memory))

        figures = start(f"For job {count - 1}.")
        server = {"command": "sh", "args": ["-c", MCP_SERVER], "exposure": "direct"}
        (space.agent_folder / "mcp.json").write_text(json.dumps({"mcpServers": {"a": server, "b": server}}))
        return figures if setup.agent.is_old_rpi else figures | {"with MCP ms": start("__b__probe")["wall ms"]}


def big_edit(setup: Setup) -> Figures:
    """One edit in a file of 10 MB. It scales up to 60 MB, near the limit of an edited file."""
    if setup.agent.is_codex:
        raise Unsupported
    half = source_text(min(setup.size(115_000), 660_000), setup.seed)

    def plan(space: Workspace) -> list[Reply]:
        (space.project / "big.rs").write_text(f"{half}// before\n{half}")
        edit = {"path": "big.rs", "edits": [{"oldText": "// before", "newText": "// AFTER"}]}
        check = {"path": "big.rs", "offset": half.count("\n"), "limit": 2}
        return [Reply((), [("edit", edit)]), Reply((), [("read", check)]), Reply([END])]

    return fresh(setup, plan, ");\\n// AFTER")


def plant_tree(project: Path, files: int) -> None:
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    for i in range(files):
        folder = project / f"d{i // 2500}" / f"e{i // 50}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{i}.rs").write_text(f"// file {i}\n")
    (folder / "wantedѬ.rs").write_text("the-needle-42\n")


def big_tree(setup: Setup) -> Figures:
    """In a tree of 100,000 files: `@` completion, a search, and a prompt that runs one command."""
    if setup.agent.is_codex:
        raise Unsupported
    with setup.workspace() as space:
        plant_tree(space.project, setup.size(100_000))
        figures: Figures = {}

        def command(memory: bool) -> Run:
            return converse(space, [Reply((), [space.shell_call("date +%N > stamp")]), Reply([END])], memory=memory)

        figures["command ms"] = timed(setup, command)["wall ms"]
        search = [Reply((), [("grep", {"pattern": "the-needle-[0-9]+"})]), Reply([END])]
        with ModelServer(lambda request: search[request.index]) as server:
            space.point_at(server.url)
            space.run([*space.command("go"), "--tools", "grep"])
        if server.requests and b"needle-42" in server.requests[-1].body:
            figures["grep ms"] = (server.requests[1].at - server.requests[0].at) * 1e3
        with Terminal(space, space.command()) as terminal:
            terminal.wait_until_typing_works()
            terminal.watch(0.5)
            start = time.perf_counter()
            terminal.type(" @wanted")
            if terminal.watch(10, "Ѭ"):
                figures["completion ms"] = (time.perf_counter() - start) * 1e3
        return figures


WORKLOADS = [https, loaded_start, big_edit, big_tree]
