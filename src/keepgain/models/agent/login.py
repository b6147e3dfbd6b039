"""Which login or key each agent program uses, and where the owner keeps it."""

import base64
import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from keepgain.models.agent.home import read_settings
from keepgain.store.files import Json, at

_UNKNOWN = "a login or key that keepgain cannot find"
_CLAUDE_CLOUDS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Cloud", "FOUNDRY": "Microsoft Foundry"}
_REFRESH_MARGIN = 600
"""Programs refresh a token some minutes before it expires."""


@dataclass(frozen=True)
class Owner:
    """Where an agent program would look for its settings, if the owner started it."""

    home: Path
    project: Path
    env: Mapping[str, str]

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.env.get(variable) or self.home / default).absolute()

    def claude_state(self) -> Json:
        return read_settings(self.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")

    def opencode(self, kind: str) -> Path:
        defaults = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache"}
        return self.folder(f"XDG_{kind}_HOME", defaults[kind]) / "opencode"


@dataclass(frozen=True)
class Login:
    payer: str
    """In words, for the plan."""
    file: Path | None = None
    """Where the program saves a refreshed token, if the login has one."""
    expires: float | None = None
    """When its token ends. Set only if the program takes no lock to refresh it."""
    problem: str | None = None


def claude_login(owner: Owner, model: str | None) -> Login:
    folder = owner.folder("CLAUDE_CONFIG_DIR", ".claude")
    env, helper = dict(owner.env), None
    for path in (folder / "settings.json", owner.project / ".claude/settings.json"):
        settings = read_settings(path)
        env |= settings.get("env") or {}
        helper = settings.get("apiKeyHelper", helper)
    for name, cloud in _CLAUDE_CLOUDS.items():
        if str(env.get(f"CLAUDE_CODE_USE_{name}")).lower() in ("1", "true", "yes", "on"):
            return Login(f"your {cloud} account")
    store = owner.folder("CLAUDE_SECURESTORAGE_CONFIG_DIR", str(folder)) / ".credentials.json"
    state = owner.claude_state()
    # On macOS the tokens are in the keychain, and only the account is in a file.
    account = at(state, "oauthAccount") and not state.get("primaryApiKey")
    subscribes = account or at(_read_login(store), "claudeAiOauth", "refreshToken")
    keys = [f"${name}" for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY") if env.get(name)]
    if helper:
        keys.append("claude's apiKeyHelper")
    if keys and (subscribes or env.get("CLAUDE_CODE_OAUTH_TOKEN")):
        return Login(_key_first(keys, "Claude subscription"))
    if keys:
        return Login(f"the key in {keys[0]}")
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Login("the Claude subscription in $CLAUDE_CODE_OAUTH_TOKEN")
    if state.get("primaryApiKey") or at(state, "oauthAccount", "billingType") in ("prepaid", "usage_based"):
        return Login("the Anthropic Console account that claude is logged in to, by the token", store)
    return Login("your Claude subscription" if subscribes else _UNKNOWN, store)


def codex_login(owner: Owner, model: str | None) -> Login:
    folder = owner.folder("CODEX_HOME", ".codex")
    config, login = read_settings(folder / "config.toml"), _read_login(folder / "auth.json")
    name = config.get("model_provider", "openai")
    if key := at(config, "model_providers", name, "env_key"):
        return Login(f"the key in ${key}")
    if name != "openai" and not at(config, "model_providers", name, "requires_openai_auth"):
        return Login(f'the provider "{name}" in its config.toml')
    token = at(login, "tokens", "access_token")
    if owner.env.get("CODEX_API_KEY"):
        return Login(_key_first(["$CODEX_API_KEY"], "ChatGPT plan") if token else "the key in $CODEX_API_KEY")
    store = config.get("cli_auth_credentials_store")
    if store == "keyring" or (store == "auto" and not login):
        problem = (
            "Codex keeps its login in the system's keyring, tied to the folder that holds your settings, and keepgain "
            f'runs it with a folder of its own. Set `cli_auth_credentials_store = "file"` in {folder / "config.toml"} '
            "and run `codex login`, or set CODEX_API_KEY."
        )
        return Login(_UNKNOWN, problem=problem)
    if token and login.get("auth_mode") != "apikey":
        return Login("your ChatGPT plan", folder / "auth.json", _expiry(token))
    return Login("the API key that codex is logged in with" if login else _UNKNOWN)


def gemini_login(owner: Owner, model: str | None) -> Login:
    settings = read_settings(owner.folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json")
    chosen = at(settings, "security", "auth", "selectedType")
    if chosen == "oauth-personal" or (not chosen and owner.env.get("GOOGLE_GENAI_USE_GCA") == "true"):
        return Login("the Google account that gemini is logged in to")
    cloud = chosen in ("vertex-ai", "compute-default-credentials")
    if cloud or (not chosen and owner.env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"):
        return Login("your Google Cloud project")
    if owner.env.get("GEMINI_API_KEY"):
        return Login("the key in $GEMINI_API_KEY")
    return Login("the key that gemini has stored" if chosen else _UNKNOWN)


def opencode_login(owner: Owner, model: str | None) -> Login:
    config = read_settings(owner.opencode("CONFIG") / "config.json")
    for folder in (owner.opencode("CONFIG"), owner.project):
        config |= read_settings(folder / "opencode.json") | read_settings(folder / "opencode.jsonc")
    provider = str(model or config.get("model", "")).partition("/")[0]
    file = owner.opencode("DATA") / "auth.json"
    logins = {name: login for name, login in _read_login(file).items() if provider in ("", name)}
    ends = [login["expires"] / 1000 for login in logins.values() if at(login, "expires")]
    variable = f"{provider.upper().replace('-', '_')}_API_KEY"
    if not provider:
        payer = "the provider of the model that opencode picks (name a model to know which)"
    elif at(logins, provider, "type") == "oauth":
        payer = f"the {provider} subscription that opencode is logged in to"
    elif logins or at(config, "provider", provider, "options", "apiKey"):
        payer = f"the {provider} key that opencode has stored"
    else:
        payer = f"the key in ${variable}" if owner.env.get(variable) else f'its provider "{provider}"'
    return Login(payer, file, min(ends, default=None))


@contextlib.contextmanager
def refreshing_alone(find: Callable[[], Login], seconds: float) -> Iterator[None]:
    """Take turns while the login could be refreshed within `seconds`, since its refresh token works only once.

    The lock is on the login's folder, so that it holds between keepgain processes and leaves nothing there.
    """

    def due() -> Path | None:
        login = find()
        return login.file if login.expires and login.expires < time.time() + seconds + _REFRESH_MARGIN else None

    with contextlib.ExitStack() as held:
        while file := due():
            folder = os.open(file.parent, os.O_RDONLY)
            held.callback(os.close, folder)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                held.close()
                time.sleep(0.5)
        yield


def _key_first(keys: list[str], plan: str) -> str:
    return f"the key in {keys[0]}, by the token, and NOT your {plan} (to use that, unset {' and '.join(keys)})"


def _read_login(path: Path) -> Json:
    """A login file. It is empty if it is missing, or half written just now."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _expiry(token: str) -> float | None:
    """The `exp` claim of a JSON Web Token."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return None
