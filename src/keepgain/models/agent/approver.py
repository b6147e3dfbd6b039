"""Answers claude's permission prompts: an MCP server that approves edits under `.claude/` in one folder.

claude asks before it writes under `.claude/`, whatever its mode and rules, and an unattended run has nobody to ask.
This file runs as a script, in that folder.
"""

import json
import sys
from pathlib import Path
from typing import Any


def decide(folder: Path, tool: str, given: dict[str, Any]) -> dict[str, Any]:
    path = Path(given.get("file_path", "/")).resolve()
    inside = path.is_relative_to(folder) and ".claude" in path.relative_to(folder).parts
    # Its settings could grant it more, in this very run.
    is_settings = path.match(".claude/settings*.json")
    if tool in ("Edit", "Write") and inside and not is_settings:
        return {"behavior": "allow", "updatedInput": given}
    return {"behavior": "deny", "message": "This unattended run does not allow that."}


def respond(folder: Path, method: str, parameters: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        server = {"name": "keepgain", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        return {"tools": [{"name": "approve", "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        prompt = parameters["arguments"]
        return {"content": [{"type": "text", "text": json.dumps(decide(folder, prompt["tool_name"], prompt["input"]))}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = respond(Path.cwd(), request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
