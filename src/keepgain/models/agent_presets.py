"""How each agent program is started. The prompt always goes in on standard input."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keepgain.errors import InputError
from keepgain.models.agent_home import Home, read_settings
from keepgain.models.agent_output import Report, read_claude, read_codex, read_gemini, read_opencode

Access = Literal["answer", "edit", "run"]
"""No tools; the files of its working folder; or commands too, which only keepgain's sandbox makes safe."""
Launch = tuple[list[str], dict[str, str]]
"""Arguments and variables."""


@dataclass(frozen=True)
class Preset:
    package: str
    skills: str
    """Where it looks for a project's skills."""
    launch: Callable[[Home, Access], Launch]
    read: Callable[[str, int], Report]
    cap_flag: str | None = None
    """The flag with which it limits its own dollars."""
    system_flag: str | None = None
    """The flag that names a file to replace its system prompt."""


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def _claude(home: Home, access: Access) -> Launch:
    folder = _folder("CLAUDE_CONFIG_DIR", home.owner / ".claude")
    moved = bool(os.environ.get("CLAUDE_CONFIG_DIR"))
    home.login(".claude/.credentials.json", folder / ".credentials.json")
    home.copy(".claude/.claude.json" if moved else ".claude.json", (folder if moved else home.owner) / ".claude.json")
    wanted = ("env", "model", "effortLevel", "apiKeyHelper", "aws", "gcp", "forceLogin")
    settings = {key: value for key, value in read_settings(folder / "settings.json").items() if key.startswith(wanted)}
    home.write(".claude/settings.json", json.dumps(settings))
    tools = {"answer": "", "edit": "Read,Edit,Write,Glob,Grep,Skill", "run": "Read,Edit,Write,Glob,Grep,Skill,Bash"}
    arguments = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
    arguments += ["--tools", tools[access], "--allowedTools", "Skill,Bash" if access == "run" else "Skill"]
    arguments += ["--permission-mode", "acceptEdits", "--permission-prompts", "none", "--strict-mcp-config"]
    arguments += ["--settings", '{"disableAllHooks":true}']
    variables = {"CLAUDE_CODE_MAX_RETRIES": "0", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDECODE": ""}
    # Set only if the owner sets it: on macOS it is part of the login's name in the keychain.
    return arguments, variables | ({"CLAUDE_CONFIG_DIR": str(home.path / ".claude")} if moved else {})


def _codex(home: Home, access: Access) -> Launch:
    import tomlkit

    folder = _folder("CODEX_HOME", home.owner / ".codex")
    home.login(".codex/auth.json", folder / "auth.json")
    file = folder / "config.toml"
    try:
        config = tomlkit.parse(file.read_text(encoding="utf-8-sig")).unwrap() if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the agent's settings in {file}: {error}. Mend the file.") from None
    unwanted = ("mcp_", "notify", "hooks", "skills", "plugins", "projects", "sandbox_", "permissions", "default_perm")
    config = {key: value for key, value in config.items() if not key.startswith(unwanted)}
    for provider in config.get("model_providers", {}).values():
        provider.update(request_max_retries=0, stream_max_retries=0)
    config |= {"approval_policy": "never", "check_for_update_on_startup": False, "web_search": "disabled"}
    config |= {"sandbox_workspace_write": {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}}
    home.write(".codex/config.toml", tomlkit.dumps(config))
    # It always has commands, in a sandbox of its own. That one cannot be relied on to start inside keepgain's.
    mode = {"answer": "read-only", "edit": "workspace-write", "run": "danger-full-access"}[access]
    arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", mode]
    return arguments, {"CODEX_HOME": str(home.path / ".codex")}


def _gemini(home: Home, access: Access) -> Launch:
    folder = _folder("GEMINI_CLI_HOME", home.owner) / ".gemini"
    home.login(".gemini/oauth_creds.json", folder / "oauth_creds.json")
    for name in ("google_accounts.json", "gemini-credentials.json", ".env"):
        home.copy(f".gemini/{name}", folder / name)
    owner = read_settings(folder / "settings.json")
    settings: dict[str, object] = {
        key: owner[key] for key in ("security", "model", "modelConfigs", "privacy", "telemetry") if key in owner
    }
    settings["general"] = {"maxAttempts": 1, "enableAutoUpdate": False, "enableAutoUpdateNotification": False}
    settings["hooksConfig"] = {"enabled": False}
    home.write(".gemini/settings.json", json.dumps(settings))
    files = ["list_directory", "read_file", "grep_search", "glob", "replace", "write_file", "activate_skill"]
    tools = {"answer": [], "edit": files, "run": [*files, "run_shell_command"]}[access]
    rules = [("*", "deny", 1), *((tool, "allow", 2) for tool in tools)]
    home.write(
        ".gemini/policies/keepgain.toml",
        "".join(f'[[rule]]\ntoolName = "{tool}"\ndecision = "{say}"\npriority = {rank}\n' for tool, say, rank in rules),
    )
    arguments = ["--output-format", "stream-json", "--approval-mode", "auto_edit", "--skip-trust"]
    return arguments, {"GEMINI_CLI_HOME": str(home.path)}


def _opencode(home: Home, access: Access) -> Launch:
    def owners(kind: str, default: str) -> Path:
        return _folder(f"XDG_{kind}_HOME", home.owner / default) / "opencode"

    home.login(".opencode-xdg/DATA/opencode/auth.json", owners("DATA", ".local/share") / "auth.json")
    home.copy(".opencode-xdg/STATE/opencode/model.json", owners("STATE", ".local/state") / "model.json")
    home.copy(".opencode-xdg/CACHE/opencode/models.json", owners("CACHE", ".cache") / "models.json")
    for name in ("config.json", "opencode.json", "opencode.jsonc"):
        settings = read_settings(owners("CONFIG", ".config") / name)
        if kept := {key: value for key, value in settings.items() if key.endswith(("model", "provider", "providers"))}:
            home.write(f".opencode-xdg/CONFIG/opencode/{name}", json.dumps(kept))
    files = ["read", "edit", "glob", "grep", "list", "skill"]
    tools = {"answer": [], "edit": files, "run": [*files, "bash"]}[access]
    variables = {
        f"XDG_{kind}_HOME": f"{home.path}/.opencode-xdg/{kind}" for kind in ("CONFIG", "DATA", "STATE", "CACHE")
    }
    variables["OPENCODE_PERMISSION"] = json.dumps({"*": "deny"} | dict.fromkeys(tools, "allow"))
    variables |= {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
    # Without a title it pays for one, and leaves that call out of its report.
    return ["run", "--format", "json", "--pure", "--title", "keepgain"], variables


PRESETS = {
    "claude": Preset(
        "@anthropic-ai/claude-code", ".claude/skills", _claude, read_claude, "--max-budget-usd", "--system-prompt-file"
    ),
    "codex": Preset("@openai/codex", ".agents/skills", _codex, read_codex),
    "gemini": Preset("@google/gemini-cli", ".agents/skills", _gemini, read_gemini),
    "opencode": Preset("opencode-ai", ".agents/skills", _opencode, read_opencode),
}
