"""A real agent program, pointed at a scripted server, works with the skill on trial, and its transcript is judged."""

import json
from pathlib import Path

import pytest
from support.skills import HEAD, World, plan, study, transcript_of

from keepgain.models.agent.presets import PRESETS
from keepgain.workspace.sandbox import why_no_bubblewrap


@pytest.mark.slow
@pytest.mark.skipif(bool(why_no_bubblewrap()), reason="an agent runs commands only in the sandbox")
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_follows_the_version_on_trial(project, tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "agents")
    from real_programs import MODELS, set_up, shell_call
    from scripted import Scripted

    place, home = f"{PRESETS[name].skills}/notes", tmp_path / "home"
    (home / place).mkdir(parents=True)
    (home / place / "SKILL.md").write_text("---\nname: notes\ndescription: The installed copy.\n---\n")
    monkeypatch.setenv("HOME", str(home))
    agent, body = Scripted(), "Thank nobody unless a step says so.\n1. Greet the reader first.\n"
    set_up(name, agent.url, home, monkeypatch)
    follow = f"awk '/^[0-9]/ {{print $2}}' {place}/SKILL.md > note.txt"
    agent.script = [shell_call(name, f"cat {place}/SKILL.md"), shell_call(name, follow), "Done."]
    tests = json.loads(plan(2))
    for check, words in {"ran": "awk", "claimed": "Done[.]"}.items():
        tests["checks"].append({"id": check, "text": "It is done.", "regex": words, "action": True})
        for case in tests["cases"]:
            case["checks"].append(check)
    with World() as world:
        config = study(world, "must-have", proposer=False).replace('"off"', '"required"')
        config = config.replace('model = "target"', f'model = "agent:{name}/{MODELS[name]}"\njudge = "target"')
        project.write({"keepgain.toml": config, "keepgain.plan.json": json.dumps(tests), "notes/SKILL.md": HEAD + body})
        workdir = Path(project.json("start", "--yes")["workdir"])
        (workdir / "notes/SKILL.md").write_text(HEAD + body + "2. Sign at the very end.\n")
        project.run("try", "-m", "sign")
    agent.shutdown()
    assert project.verdicts() == ["keep"]
    assert "The installed copy" not in json.dumps(agent.requests) and "Thank nobody" in json.dumps(agent.requests)
    assert all("Greet" in text and "Thank nobody" not in text for text in map(transcript_of, world.of("judge")))
    (ledger,) = project.root.glob(".keepgain/default/ledgers/*.jsonl")
    samples = [sample for line in ledger.read_text().splitlines() for sample in json.loads(line).get("samples", ())]
    graded = [sample["detail"]["checks"] for sample in samples if sample.get("case")]
    assert {(checks["ran"]["result"], checks["claimed"]["result"]) for checks in graded} == {(True, False)}
