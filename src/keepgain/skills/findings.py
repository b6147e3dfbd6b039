"""What a check that needs no model finds in a skill."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

PII = "no_hardcoded_pii"
SECRETS = "no_hardcoded_secrets"
DEPENDENCIES = "dependencies_satisfied"
COMPOSITIONS = "compositions_pass"
SCRIPTS = "scripts_present"
MANDATORY = (PII, SECRETS, DEPENDENCIES, COMPOSITIONS, SCRIPTS)
EXTERNAL = "external_verification"
FORMAT = "format"


@dataclass(frozen=True)
class Finding:
    check: str
    path: str
    line: int
    message: str
    """What is wrong and what to do. It never holds a secret or personal data in full."""
    key: str = ""
    """Tells the same finding in two versions, wherever it has moved."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


def is_allowed(value: str, allow: Collection[str]) -> bool:
    return any(allowed and allowed in value for allowed in allow)


def new_findings(findings: Iterable[Finding], others: Iterable[Finding]) -> list[Finding]:
    """The findings that `others` lacks. A second copy of a known one counts."""
    known = Counter((other.check, other.key) for other in others)
    extra = []
    for finding in findings:
        known[finding.check, finding.key] -= 1
        if known[finding.check, finding.key] < 0:
            extra.append(finding)
    return extra
