import json
import shutil
import tarfile

import pytest

from keepgain.report.replay import Mismatch
from keepgain.report.verify import verify
from keepgain.store.files import canonical, sha256
from keepgain.study.place import find_place


def findings(project):
    return dict(verify(find_place(project.root), None))


def forge(project, change):
    """Edit the events, and mend the chain, as someone who knows the format would."""
    events = [json.loads(line) for line in project.ledger.read_text().splitlines()]
    change(events)
    lines = []
    for seq, event in enumerate(events, 1):
        lines.append(canonical(event | {"seq": seq, "prev": sha256(lines[-1]) if lines else ""}))
    project.ledger.write_text("\n".join(lines) + "\n")


def first(events, name, **fields):
    return next(event for event in events if event["event"] == name and fields.items() <= event.items())


def edit(path, **fields):
    path.write_text(canonical(json.loads(path.read_text()) | fields) + "\n")


def test_an_honest_run_passes_and_each_file_of_its_promotion_is_bound(ran):
    ran.run("promote", "--yes")
    ran.write({"keepgain.toml": 'editable = "changed since"'})
    text = ran.run("verify").stdout
    assert "4 recomputed from the raw samples; 2 crashed or invalid" in text
    assert "and the promotion to it" in text
    for folder, fields, message in (
        ("approvals", {"reviewedBy": "someone else"}, "not the approval that the promotion recorded"),
        ("approvals", {"candidateSkillSha256": "0"}, "`candidateSkillSha256` in .*approvals"),
        ("promotions", {"newBaselineSha256": "0"}, "`newBaselineSha256`"),
        ("runs", {"dollarCost": 1}, "approves another result"),
        ("runs", {"outcome": {}}, "`outcome` in .* does not match the ledger"),
        ("runs", {"candidateSkillSha256": "0"}, "does not match the kept commit"),
    ):
        (path,) = ran.state.glob(f"{folder}/*.json")
        honest = path.read_bytes()
        edit(path, **fields)
        with pytest.raises(Mismatch, match=message):
            findings(ran)
        path.unlink()
        with pytest.raises(Mismatch, match="is missing"):
            findings(ran)
        path.write_bytes(honest)


def test_an_edited_line_breaks_the_chain(ran):
    ran.ledger.write_text(ran.ledger.read_text().replace('"value":80.0', '"value":70.0', 1))
    assert "does not follow from the line before" in ran.run("verify", status=1).stderr


def _measure_again(events):
    events.insert(events.index(first(events, "verdict", n=2)), first(events, "samples", n=2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: first(e, "verdict", n=2)["decision"].update(verdict="keep"), "verdict of experiment 2 .* discard"),
        (lambda e: first(e, "verdict", n=1)["decision"].update(gain=0.9), "gain of experiment 1"),
        (lambda e: first(e, "samples", n=2)["samples"][0].update(value=95.0), "score of experiment 2"),
        (lambda e: first(e, "samples", n=2)["samples"][0].update(seed=1), "not the ones that the referee asked for"),
        (lambda e: e.remove(first(e, "samples", n=2)), "decide nothing yet"),
        (_measure_again, "measured again"),
        (lambda e: e.remove(first(e, "samples", stage="confirm")), "not the ones that its plan fixed"),
        (lambda e: e.pop(-2), "confirmation is not complete"),
        (lambda e: first(e, "outcome")["outcome"].update(low=0.7), "low of the outcome"),
        (lambda e: first(e, "candidate", n=1).update(tree="0" * 40), "commit of experiment 1"),
        (lambda e: first(e, "candidate", n=1).update(hypothesis="nicer"), "rewritten or cut short"),
        (lambda e: e.pop(), "rewritten or cut short"),
    ],
)
def test_a_forgery_with_a_whole_chain_is_named(ran, change, message):
    forge(ran, change)
    with pytest.raises(Mismatch, match=message):
        findings(ran)


def test_line_ends_that_git_converted_and_lost_commits_are_no_mismatch(ran):
    for path in (ran.ledger, *ran.state.glob("runs/*.json")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(ran.root / ".git")
    found = findings(ran.commit())
    assert found["commits"].startswith("not checked")
    assert found["outcome"].startswith("confirmed, recomputed")


def test_cases_and_their_receipts(ran_cases):
    found = findings(ran_cases)
    assert found["verdicts"] == "2 recomputed from the raw samples"
    assert found["receipts"].endswith("calls, each matching its hashes")
    response = min(ran_cases.state.glob("calls/*/*response*"))
    edit(response, payload={})
    with pytest.raises(Mismatch, match="Call 1: its response receipt"):
        findings(ran_cases)


def test_a_changed_answer_is_named(ran_cases):
    forge(ran_cases, lambda events: first(events, "samples", stage="confirm")["samples"][0].update(value=0.5))
    with pytest.raises(Mismatch, match="of the outcome"):
        findings(ran_cases)


def test_the_case_file_is_not_needed(ran_cases):
    (ran_cases.root / "cases.csv").unlink()
    assert findings(ran_cases)["outcome"].startswith("confirmed, recomputed")


def test_a_run_of_the_stand_alone_kit(shared, project):
    with tarfile.open(shared / "samples/kit-finished.tar.gz") as archive:
        archive.extractall(project.root, filter="data")
    assert findings(project)["receipts"].startswith("145 calls")
    edit(project.root / "results/runs/1001.json", candidateSkill="another text")
    with pytest.raises(Mismatch, match="candidate text"):
        findings(project)
