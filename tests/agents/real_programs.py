"""The real agent programs, pinned, each with a made-up key and pointed at a scripted server.

npm install --prefix .tools --no-package-lock --no-save --ignore-scripts $(cat tests/agents/versions.txt)
"""

import json
import os
import shutil
from pathlib import Path

import pytest

MODULES = Path(__file__).resolve().parents[2] / ".tools" / "node_modules"
# Never looked for on PATH, where the developer's own, logged-in copy may be.
PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-*/claude",
    "codex": ".bin/codex",
    "gemini": ".bin/gemini",
    "opencode": "opencode-*-*/bin/opencode",
}
MODELS = {"claude": "claude-opus-5-6", "codex": "gpt-5.5", "gemini": "gemini-2.5-pro", "opencode": "scripted/model"}


def write_call(name, path, text):
    """The tool call with which each agent makes a new file."""
    return {
        "claude": ("Write", {"file_path": path, "content": text}),
        "codex": ("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}*** End Patch\n"),
        "gemini": ("write_file", {"file_path": path, "content": text}),
        "opencode": ("write", {"filePath": path, "content": text}),
    }[name]


def shell_call(name, command):
    return {
        "claude": ("Bash", {"command": command}),
        "codex": ("exec_command", {"cmd": command}),
        "gemini": ("run_shell_command", {"command": command}),
        "opencode": ("bash", {"command": command, "description": "a command"}),
    }[name]


def set_up(name, url, home, monkeypatch):
    """Configure `name` as its owner would, in `home`, and put it alone among agents on PATH."""
    program = next(iter(sorted(MODULES.glob(PROGRAMS[name]), key=lambda path: len(str(path)))), None)
    if program is None or not shutil.which("node"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed in .tools; see {__file__}")
    (tools := home.parent / "bin").mkdir(exist_ok=True)
    (tools / name).symlink_to(program)
    for variable in set(os.environ) - {"PATH", "HOME", "LANG", "CI", "KEEPGAIN_SCRATCH", "PYTEST_CURRENT_TEST"}:
        if not variable.startswith("GIT_CONFIG"):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"model": {}}}
    files, variables = {
        "claude": (
            {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": url}}},
            {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "made-up-key", "DISABLE_TELEMETRY": "1"},
        ),
        "codex": (
            {
                ".codex/config.toml": 'model_provider = "scripted"\nanalytics.enabled = false\n'
                "features = { plugins = false, apps = false }\n"
                f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
            },
            {},
        ),
        "gemini": (
            {
                ".gemini/settings.json": {
                    "privacy": {"usageStatisticsEnabled": False},
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                }
            },
            {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "made-up-key"},
        ),
        "opencode": (
            {".config/opencode/opencode.json": {"enabled_providers": ["scripted"], "provider": {"scripted": provider}}},
            {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_registry": url},
        ),
    }[name]
    for path, content in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(content if isinstance(content, str) else json.dumps(content))
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
