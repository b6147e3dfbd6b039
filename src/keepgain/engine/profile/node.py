"""Profiles every Node process and worker that a command starts, with V8's own CPU profiler."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from keepgain.engine.profile.base import HOOKS, Frame, Profiler, Recording, Stack, text_of


class V8(Profiler):
    name = "V8's profiler"

    def prepare(self, recording: Recording) -> dict[str, str]:
        hook = shutil.copy(HOOKS / "profile.cjs", recording.folder)
        options = f"{recording.env.get('NODE_OPTIONS', '')} --require {json.dumps(hook, ensure_ascii=False)}"
        return {"NODE_OPTIONS": options.strip(), "KEEPGAIN_PROFILE_CUT": str(recording.cut or 0)}

    def read(self, folder: Path) -> Iterator[Stack]:
        for file in sorted(folder.glob("*.cpuprofile")):
            if not (text := text_of(file)):
                continue
            profile = json.loads(text)
            frames = {node["id"]: _frame(node["callFrame"]) for node in profile["nodes"]}
            parents = {child: node["id"] for node in profile["nodes"] for child in node.get("children", ())}
            for node, count in Counter(profile["samples"]).items():
                stack = [frames[node]]
                while node in parents and len(stack) < len(frames):
                    stack.append(frames[node := parents[node]])
                if stack[0].name != "(idle)":
                    yield stack, count


def _frame(call: dict[str, str]) -> Frame:
    url = call["url"]
    path = unquote(url.removeprefix("file://").partition("?")[0]) if url.startswith("file://") else url
    return Frame(call["functionName"], path or "node:", int(call["lineNumber"]) + 1)
