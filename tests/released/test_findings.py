"""A skill's run that the release began is not held to kinds of finding that came later."""

import pytest

from keepgain.presets.skill import audit
from keepgain.skills import personal, scan
from keepgain.skills.findings import SCRIPTS, Finding


@pytest.mark.slow
def test_an_open_run_keeps_a_patch_that_todays_checks_would_drop(unpack, monkeypatch):
    keepgain = unpack("skill-proposal")  # its patch, which is paid for already, adds "Sign, Thank"
    monkeypatch.setattr(personal, "personal_data", lambda line: [("a name", "Thank")] * ("Thank" in line))
    monkeypatch.setattr(scan, "_scan_text", scan._scan_text.__wrapped__)
    monkeypatch.setattr(audit, "absent_files", lambda *_: ([Finding(SCRIPTS, "SKILL.md", 5, "gone")], []))
    keepgain("resume")
    assert [experiment["verdict"] for experiment in keepgain.status()["experiments"]] == ["keep"]
    keepgain("verify")
