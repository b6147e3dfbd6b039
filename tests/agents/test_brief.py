import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from studies import make, open_site

from keepgain.engine.brief import write_brief
from keepgain.errors import InputError
from keepgain.store.records import Decision, Experiment
from keepgain.store.state import RunState


def brief_of(site, count=0, *, text="idea", feedback="", crash=None, rule=""):
    head = site.repo.resolve("HEAD")
    setup = {"metric": "cost", "direction": "lower", "relative": True, "min_gain": 0.05, "score": 150, "rule": rule}
    state = RunState(id="r", setup=setup, baseline=head, best=head, study=site.study.model_dump(mode="json"))
    for n in range(1, count + 1):
        decision = Decision("keep" if n % 7 == 1 else "noise", f"why {text}", 140, 0.031, -0.01, 0.07)
        state.experiments.append(Experiment(n, head, "x", "", {}, f"{text} {n}", decision=decision))
    state.kept = [one for one in state.experiments if one.verdict == "keep"]
    measure = SimpleNamespace(feedback=lambda state: feedback, guide=lambda state: None, transcripts=lambda *_: "")
    return write_brief(site, measure, state, count + 1, crash)


def test_it_holds_what_a_proposer_needs(project):
    site = open_site(make(project, top='constraints = ["No threads"]\nchecks.command = "make test"'))
    project.write({site.folder.ideas: "## Tried\n- mmap: slower\n## Next ideas\n- Batch it\n"})
    brief = brief_of(site, 5, feedback="Case 3 fails.")
    for part in (
        "Lower the cost",
        "src/**",
        "No threads",
        "make test",
        "Simpler is better",
        "under 5.0%",
        "baseline 150",
    ):
        assert part in brief
    assert "#2 idea 2: noise, +3.1% (-1.0% to +7.0%). why idea" in brief
    for part in ("mmap: slower", "- Batch it", "Case 3 fails.", "easy wins", "last 4 experiments"):
        assert part in brief


def test_it_names_no_threshold_that_the_rule_does_not_apply(project):
    assert "too small to keep" in brief_of(open_site(make(project)), rule="exact")
    project.write({"keepgain.toml": project.read("keepgain.toml").replace("min_gain = 1", "")})
    assert "too small to keep" not in brief_of(open_site(project), rule="exact")


@pytest.mark.parametrize("limit", [32_000, 6_000])
@pytest.mark.slow
def test_it_is_bounded_and_still_has_every_part(project, limit):
    site = open_site(make(project, rest=f"brief.max_chars = {limit}\nbrief.profile = 'yes slow | head -c 5000000'"))
    project.write({site.folder.ideas: "".join(f"- idea {n} {'x' * 900}\n" for n in range(1000))})
    brief = brief_of(site, 3000, text="long " * 500, feedback="f" * 10**6, crash="noise\n" * 10**6 + "last words")
    site.close()
    assert len(brief) <= limit
    for part in ("last words", "#3000 ", "- idea 0", "fff", "slow\nslow"):
        assert part in brief


@pytest.mark.slow
def test_the_profile_runs_once_per_best_without_hidden_files(project):
    rest = "brief.profile = 'cat src/a.txt; cat secret/*; date +%N'"
    make(project, top='hidden = ["secret/"]', rest=rest, experiments=5, files={"secret/k": "ANSWER-KEY"})
    move = project.json("start", "--yes")

    def after(number):
        Path(move["workdir"], "src/a.txt").write_text(f"{number}\n")
        return Path(project.json("try", "-m", "edit")["brief"]).read_text().partition("## Profile")[2]

    first = Path(move["brief"]).read_text().partition("## Profile")[2]
    assert "\n100\n" in first
    assert "ANSWER-KEY" not in first
    assert after(120) == first
    assert "\n70\n" in after(70)


def test_a_crash_cannot_quote_a_hidden_file(project):
    site = open_site(make(project, top='hidden = ["secret/"]', files={"secret/k": "ANSWER-KEY"}))
    crash = 'File "/x/copy/secret/k", line 1\n  ANSWER-KEY\nFile "/x/copy/src/a.txt", line 7\nKeyError: ANSWER-KEY'
    brief = brief_of(site, crash=crash)
    assert "at src/a.txt, line 7\nKeyError\n" in brief
    assert "ANSWER" not in brief
    assert "secret" not in brief


@pytest.mark.parametrize("failing", ["cat secret/k; exit 1", "echo cost: 1; echo cost: 2 $(cat secret/k); exit"])
@pytest.mark.slow
def test_no_failure_brings_a_hidden_file_into_a_later_brief(project, failing):
    files = {"secret/k": "ANSWER-KEY", "bench.sh": f"if [ -f src/bad ]; then {failing}; fi; echo cost: 5"}
    move = make(project, top='hidden = ["secret/"]', experiments=5, files=files).json("start", "--yes")
    Path(move["workdir"], "src/bad").write_text("x")
    tried = project.json("try", "-m", "break it")
    assert tried["verdict"] in ("crash", "invalid")
    assert "ANSWER-KEY" not in json.dumps(tried) + Path(tried["brief"]).read_text() + Path(move["ideas"]).read_text()


def test_a_template_can_be_replaced_in_part(project):
    template = '{% extends "default/brief.md.j2" %}{% block strategy %}Be bold, {{ metric }}.{% endblock %}'
    site = open_site(make(project, rest='brief.templates = "t"', files={"t/brief.md.j2": template.encode("utf-16")}))
    brief = brief_of(site)
    assert "Be bold, cost." in brief
    assert "Lower the cost" in brief
    assert "easy wins" not in brief


@pytest.mark.parametrize("template", ["{{ gaol }}", "{% if %}", "{{ goal.__class__.__mro__ }}"])
def test_a_broken_template_is_named(project, template):
    site = open_site(make(project, rest='brief.templates = "t"', files={"t/brief.md.j2": template}))
    with pytest.raises(InputError, match=r"brief\.md\.j2.*It can use: .*goal"):
        brief_of(site)


def test_a_slow_profile_is_ended(project):
    site = open_site(make(project, rest="brief.profile = 'sleep 60'\nbrief.profile_timeout = 0.2"))
    assert "No profile: the command timed out" in brief_of(site)
    site.close()
