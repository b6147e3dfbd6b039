"""What the studies that `init` writes have in common."""

import json
import os
from dataclasses import dataclass, field

import tomlkit

AGENTS = ("claude", "codex", "gemini", "opencode")
NOBODY = "none"
JOURNALS = {"single": "results.tsv", "margin": "experiments.md"}
"""Those who ask for these rules come from loops that keep these files."""
DEFAULT_MODELS = {"OPENAI_API_KEY": "openai:gpt-6-luna", "ANTHROPIC_API_KEY": "anthropic:claude-haiku-5-5"}


def model_with_a_key() -> str | None:
    return next((name for key, name in DEFAULT_MODELS.items() if os.environ.get(key)), None)


def toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def line(key: str, value: object, comment: str = "") -> str:
    setting = f"{key} = {toml(value)}"
    return f"{setting:<34} # {comment}" if comment else setting


def effort_line(model: str) -> str:
    """The `effort` key, set for the default models alone, since a model that does not reason refuses an effort."""
    key = "effort" if model in DEFAULT_MODELS.values() else "# effort"
    return line(key, "low", "how much it reasons; use what your own program sends")


def proposer_kind(who: str) -> str:
    """The kind of proposer that `who` names, which is also the key that takes it."""
    if who in AGENTS:
        return "agent"
    return "model" if who.startswith(("openai:", "anthropic:", "local:", "agent:")) else "command"


@dataclass(frozen=True)
class Common:
    """The flags that every kind of study takes."""

    goal: str = ""
    link: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    proposer: str = ""
    rule: str = ""
    experiments: int | None = None

    def over(self, text: str) -> str:
        """The study, with these in place of its own choices. Its comments stay."""
        study = tomlkit.parse(text)
        for key, value in (("goal", self.goal), ("link", self.link), ("constraints", self.constraints)):
            if value:
                study[key] = value
        if self.experiments is not None:
            study.setdefault("budget", {})["experiments"] = self.experiments
        if self.rule:
            study.setdefault("referee", {})["rule"] = self.rule
        if self.rule in JOURNALS:
            study["journal"] = JOURNALS[self.rule]
        if any(self.checks):
            study["checks"] = [{"command": check} for check in self.checks if check]
        if self.proposer:
            del study["proposer"]
        if self.proposer not in ("", NOBODY):
            study["proposer"] = {"kind": (kind := proposer_kind(self.proposer)), kind: self.proposer}
        return tomlkit.dumps(study)
