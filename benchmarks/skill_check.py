"""How often `skill check` fails a published skill, and how many planted secrets it finds, beside detect-secrets.

Give it clones of public repositories of skills. It lists the findings of each skill that fails, with their lines, since
only a reader can tell a true one from a false one. No key is tried against its vendor, by either tool.
"""

import argparse
import random
import re
import re._parser as regex
import string
import tempfile
import time
import tomllib
from pathlib import Path

from detect_secrets.core.scan import scan_file
from detect_secrets.settings import default_settings
from planted_secrets import HELD_OUT, TUNING, fill

from keepgain.errors import InputError
from keepgain.skills.document import lines
from keepgain.skills.findings import SECRETS
from keepgain.skills.review import review
from keepgain.skills.scan import scan
from keepgain.skills.target import Skill, read_skill

HEAD = "---\nname: notes\ndescription: Writes notes.\n---\n\n"
PEER_EVERY = 4
"""detect-secrets is slow, so it reads every fourth skill."""


def peer_finds(file):
    return next(iter(scan_file(str(file))), None) is not None


def published(clones, with_peer):
    mains = [main for clone in clones for main in sorted(clone.rglob("SKILL.md")) if not main.is_symlink()]
    folders = list({main.read_bytes(): main.parent for main in mains}.values())  # a copy counts once
    failed, ours, peers, seconds = 0, 0, 0, 0.0
    for number, folder in enumerate(folders):
        start = time.process_time()
        try:
            skill = read_skill(folder)
        except InputError as error:
            failed += 1
            print(error)
            continue
        findings = review(skill, folder).findings
        seconds += time.process_time() - start
        failed += bool(findings)
        for finding in {finding.key: finding for finding in findings}.values():
            line = lines(skill.texts.get(finding.path) or "\n")[finding.line - 1].strip()
            print(f"{folder.name}/{finding}\n    {line[:200]}", flush=True)
        if with_peer and number % PEER_EVERY == 0:
            ours += any(finding.check == SECRETS for finding in findings)
            peers += any(peer_finds(folder / path) for path in skill.texts)
    print(f"{failed} of {len(folders)} skills fail, in {seconds / len(folders):.2f} CPU-seconds a skill.")
    if with_peer:
        print(f"Of {len(folders[::PEER_EVERY])}, keepgain reports a secret in {ours}, and detect-secrets in {peers}.")


def planted(title, texts):
    ours, peers = 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in texts:
            (file := Path(scratch, "SKILL.md")).write_text(f"{HEAD}{text}\n")
            found = any(finding.check == SECRETS for finding in scan(Skill("notes", {file.name: file.read_bytes()})))
            ours, peers = ours + found, peers + peer_finds(file)
            if not found:
                print(f"  missed: {name}")
    print(f"{title}: of {len(texts)}, keepgain finds {ours}, and detect-secrets {peers}.")


def drawn(parts, rng):
    """A random text that a parsed regular expression matches. What is optional is left out."""
    text = ""
    for operator, value in parts:
        match operator.name:
            case "LITERAL":
                text += chr(value)
            case "IN" | "ANY" | "NOT_LITERAL":
                pattern = regex.SubPattern(regex.State(), [(operator, value)])
                pool = re._compiler.compile(pattern).findall(string.ascii_letters + string.digits + "-_+/=. :\"'")
                text += rng.choice(pool or " ")
            case "SUBPATTERN":
                text += drawn(value[-1], rng)
            case "BRANCH":
                text += drawn(value[1][0], rng)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, part = value
                times = least if least == 0 or most == least else min(most, max(least, 24))
                text += "".join(drawn(part, rng) for _ in range(times))
    return text


def from_gitleaks(file, rng):
    """A secret for each of gitleaks' rules that Python can read, as `vendor_key=value` if the rule wants a label."""
    for rule in tomllib.loads(file.read_text())["rules"]:
        pattern = re.sub(r"\(\?-?i\)", "", rule.get("regex", "")).replace(r"\z", r"\Z")
        try:
            match = re.search(pattern, drawn(regex.parse(pattern), rng), re.IGNORECASE)
        except re.error:
            continue
        if pattern and match and "path" not in rule:
            value = next(filter(None, match.groups()), "")
            labelled = value and re.match(r"[\w .-]*=", match[0]) and not match[0].startswith(value)
            yield rule["id"], f"{rule['id'].replace('-', '_')}={value}" if labelled else match[0].strip("`'\"; ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="*", type=Path)
    parser.add_argument("--gitleaks", type=Path, help="its config/gitleaks.toml, for forms that others wrote")
    parser.add_argument("--alone", action="store_true", help="read the clones without the peer")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with default_settings() as settings:
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        for title, forms in (("Tuning forms", TUNING), ("Held-out forms", HELD_OUT)):
            planted(title, [(form, fill(form, rng)) for form in forms])
        if arguments.gitleaks:
            planted("Forms of gitleaks", list(from_gitleaks(arguments.gitleaks, rng)))
        if arguments.clones:
            published(arguments.clones, not arguments.alone)


if __name__ == "__main__":
    main()
