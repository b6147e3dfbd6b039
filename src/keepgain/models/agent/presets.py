"""How each agent program is started. The prompt always goes in on standard input."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keepgain.models.agent.home import Home, read_settings
from keepgain.models.agent.login import Login, Owner, claude_login, codex_login, gemini_login, opencode_login
from keepgain.models.agent.output import AgentReport, read_claude, read_codex, read_gemini, read_opencode

Access = Literal["answer", "edit", "run"]
"""No tools; the files of its working folder; or commands too, which only keepgain's sandbox makes safe."""
Launch = tuple[list[str], dict[str, str]]
"""Arguments and variables."""


@dataclass(frozen=True)
class Start:
    """What one run of a program starts from."""

    owner: Owner
    login: Login
    home: Home
    folder: Path
    access: Access


@dataclass(frozen=True)
class Preset:
    package: str
    skills: str
    """Where it looks for a project's skills."""
    login: Callable[[Owner, str | None], Login]
    """The login that it would use for a model."""
    launch: Callable[[Start], Launch]
    read: Callable[[str, int], AgentReport]
    cap_flag: str | None = None
    """The flag with which it limits its own dollars."""
    system_flag: str | None = None
    """The flag that names a file to replace its system prompt."""


def _claude(start: Start) -> Launch:
    owner, home, access = start.owner, start.home, start.access
    private = ("projects", "mcpServers", "githubRepoPaths")
    state = {key: value for key, value in owner.claude_state().items() if key not in private}
    home.write(".claude-run/.claude.json", json.dumps(state))
    wanted = ("env", "model", "effortLevel", "apiKeyHelper", "aws", "gcp", "forceLogin")
    settings = read_settings(owner.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json")
    home.write(
        ".claude-run/settings.json", json.dumps({key: settings[key] for key in settings if key.startswith(wanted)})
    )
    variables = {"CLAUDE_CONFIG_DIR": str(home.path / ".claude-run"), "CLAUDECODE": ""}
    variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = _share_claude_login(start)
    variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    tools = {"answer": "", "edit": "Read,Edit,Write,Glob,Grep,Skill", "run": "Read,Edit,Write,Glob,Grep,Skill,Bash"}
    arguments = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
    arguments += ["--tools", tools[access], "--allowedTools", "Skill,Bash" if access == "run" else "Skill"]
    arguments += ["--permission-mode", "acceptEdits", "--strict-mcp-config"]
    arguments += ["--settings", '{"disableAllHooks":true}']
    if access == "answer":
        return [*arguments, "--permission-prompts", "none"], variables
    home.copy(".claude-run/approver.py", Path(__file__).with_name("approver.py"))
    script = ["-I", "-S", str(home.path / ".claude-run/approver.py")]
    servers = {"mcpServers": {"keepgain": {"command": sys.executable, "args": script}}}
    arguments += ["--mcp-config", json.dumps(servers), "--permission-prompt-tool", "mcp__keepgain__approve"]
    return arguments, variables


def _share_claude_login(start: Start) -> str:
    """Open the owner's login to this run, and give the folder in which claude is to look for it."""
    if start.login.file is None:
        return ""
    start.home.share_folder(start.login.file)
    folder, env = start.login.file.parent.resolve(), start.owner.env
    if sys.platform != "darwin":
        return str(folder)
    # The folder's spelling is part of the login's name in the macOS keychain. Empty, it means ~/.claude.
    start.home.link(".claude", folder)
    return env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR", env.get("CLAUDE_CONFIG_DIR", ""))


def _codex(start: Start) -> Launch:
    import tomlkit

    home, access, folder = start.home, start.access, start.owner.folder("CODEX_HOME", ".codex")
    if start.login.file:
        home.link(".codex/auth.json", start.login.file.resolve())
        home.share_folder(start.login.file)
    elif not start.owner.env.get("CODEX_API_KEY") and "tokens" not in read_settings(folder / "auth.json"):
        home.copy(".codex/auth.json", folder / "auth.json")
    config = read_settings(folder / "config.toml") | {"cli_auth_credentials_store": "file"}
    unwanted = ("mcp_", "notify", "hooks", "skills", "plugins", "projects", "sandbox_", "permissions", "default_perm")
    config = {key: value for key, value in config.items() if not key.startswith(unwanted)}
    config |= {"approval_policy": "never", "check_for_update_on_startup": False, "web_search": "disabled"}
    config |= {"sandbox_workspace_write": {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}}
    home.write(".codex/config.toml", tomlkit.dumps(config))
    # It always has commands, in a sandbox of its own. That one cannot be relied on to start inside keepgain's.
    mode = {"answer": "read-only", "edit": "workspace-write", "run": "danger-full-access"}[access]
    arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", mode]
    # Its own sandbox makes this folder read-only, unless it is named.
    if access == "edit" and (start.folder / ".agents").is_dir():
        arguments += ["--add-dir", str(start.folder / ".agents")]
    return arguments, {"CODEX_HOME": str(home.path / ".codex")}


def _gemini(start: Start) -> Launch:
    home, access, folder = start.home, start.access, start.owner.folder("GEMINI_CLI_HOME", "") / ".gemini"
    # Google's refresh tokens can be used again, so a copy of the login does no harm.
    for name in ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env"):
        home.copy(f".gemini/{name}", folder / name)
    owner = read_settings(folder / "settings.json")
    settings: dict[str, object] = {
        key: owner[key] for key in ("security", "model", "modelConfigs", "privacy", "telemetry") if key in owner
    }
    settings["general"] = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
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


def _opencode(start: Start) -> Launch:
    owner, home, access = start.owner, start.home, start.access
    if start.login.file and start.login.file.is_file():  # it saves the file in place
        home.link(".opencode-xdg/DATA/opencode/auth.json", start.login.file.resolve())
        home.writable.append(start.login.file.resolve())
    home.copy(".opencode-xdg/STATE/opencode/model.json", owner.opencode("STATE") / "model.json")
    home.copy(".opencode-xdg/CACHE/opencode/models.json", owner.opencode("CACHE") / "models.json")
    for name in ("config.json", "opencode.json", "opencode.jsonc"):
        settings = read_settings(owner.opencode("CONFIG") / name)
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
        "@anthropic-ai/claude-code",
        ".claude/skills",
        claude_login,
        _claude,
        read_claude,
        "--max-budget-usd",
        "--system-prompt-file",
    ),
    "codex": Preset("@openai/codex", ".agents/skills", codex_login, _codex, read_codex),
    "gemini": Preset("@google/gemini-cli", ".agents/skills", gemini_login, _gemini, read_gemini),
    "opencode": Preset("opencode-ai", ".agents/skills", opencode_login, _opencode, read_opencode),
}
