"""A skill's run as a folder of files, `runs/<name>/<timestamp>/`. There, "holdout" is the validation split."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from keepgain.archive.records import export_file, lookup_file
from keepgain.cases.case import Split
from keepgain.measures.cases.layout import Layout, of_side
from keepgain.presets.skill.diagnosis import diagnosis
from keepgain.presets.skill.results import SkillTerms, audit_of, first_answers, frozen_plan_file, pass_rates
from keepgain.presets.skill.worth import samples_of
from keepgain.report import words
from keepgain.report.output import encoded, write_output
from keepgain.report.skill import summary as skill
from keepgain.report.skill import worth
from keepgain.report.text import markdown, table
from keepgain.report.view import View, site_of
from keepgain.skills.plan import SkillPlan, load_plan
from keepgain.skills.scan import redact
from keepgain.skills.target import Skill, skill_at
from keepgain.store.files import Json
from keepgain.store.records import Experiment, Sample
from keepgain.store.state import RunState
from keepgain.study.models import model_table
from keepgain.wording import fence
from keepgain.workspace.site import Site

_SPLITS: dict[str, Split] = {"dev": "development", "holdout": "validation"}


def write_run_folder(view: View, parent: Path) -> Path:
    state = view.state
    name = re.sub(r"[^\w-]+", "-", state.read(SkillTerms).name)
    folder = parent / "runs" / name / f"{datetime.fromisoformat(state.started):%Y%m%dT%H%M%SZ}"
    for file, content in _files(view, site_of(view.place, state)):
        if isinstance(content, dict | list):
            content = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        write_output(view, folder / file, encoded(content) if isinstance(content, str) else content)
    return folder


def _files(view: View, site: Site) -> Iterator[tuple[str, bytes | str | Json | list[Json]]]:
    state, layout = view.state, Layout.of(view.state)
    plan, baseline = load_plan(frozen_plan_file(view.folder, state)), state.of_best.get(state.origin, [])
    yield _snapshot(skill_at(site.repo, state.baseline, state.read(SkillTerms).location, ""))
    yield "judge_config.json", _judge_config(site, state)
    for short, split in _SPLITS.items():
        yield f"{short}_cases.json", _cases(plan, layout.ids(split))
        yield f"baseline_{short}.json", _results(baseline, layout.ids(split))
    yield "composition_results.json", audit_of(baseline).get("compositions", [])
    yield "diagnosis.md", _diagnoses(state, plan)
    for experiment in (experiment for experiment in state.experiments if experiment.decision):
        diff = redact(site.repo.diff(experiment.base, experiment.commit)) if experiment.commit else ""
        yield f"iter_{experiment.n}_patch.md", f"# {markdown(experiment.hypothesis or 'No patch')}\n\n{fence(diff)}\n"
        for short, split in _SPLITS.items():
            answers = of_side(experiment.samples, "candidate")
            yield f"iter_{experiment.n}_{short}.json", _results(answers, layout.ids(split))
        yield f"iter_{experiment.n}_decision.json", _decision(experiment)
    if samples := [sample for samples in state.confirmation for sample in samples]:
        sides = {"baseline": of_side(samples, "best"), "best": of_side(samples, "candidate")}
        yield "confirmation.json", {side: _results(taken, sorted(layout.cases)) for side, taken in sides.items()}
    if found := worth.of(state.outcome):
        yield "no_skill.json", {**found, "results": _results(samples_of(state), sorted(layout.cases))}
    for file, path in (("lookup", lookup_file(view.folder, state.id)), ("export", export_file(view.folder, state.id))):
        if path.exists():
            yield f"archive_{file}.json", path.read_bytes()
    if state.outcome:
        yield "final_report.md", _report(state)


def _snapshot(version: Skill) -> tuple[str, bytes]:
    """Its files byte for byte, except those that hold a secret."""
    masked = {path: shown.encode() for path, text in version.texts.items() if (shown := redact(text)) != text}
    files = version.files | masked
    if len(files) == 1:
        ((path, data),) = files.items()
        return f"target_snapshot_before{Path(path).suffix or '.txt'}", data
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, data in sorted(files.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if path in version.executable else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return "target_snapshot_before.zip", buffer.getvalue()


def _judge_config(site: Site, state: RunState) -> Json:
    fixed = state.read(SkillTerms)
    name = site.study.measure.roles().get("judge") if "llm_judge" in fixed.evaluator else None
    model = model_table(site.study.models, name) if name else None
    return {
        "model": model and model.name,
        "temperature": model and model.temperature,
        "date": state.started,
        "mode": fixed.mode,
        "evaluator": fixed.evaluator,
        "benchmark_fingerprint": fixed.fingerprint,
    }


def _cases(plan: SkillPlan, ids: Sequence[str]) -> list[Json]:
    checks = {case.id: {"checks": [check.model_dump() for check in plan.checks_of(case)]} for case in plan.cases}
    return [item.model_dump(exclude={"split"}) | checks.get(item.id, {}) for item in plan.items if item.id in ids]


def _results(samples: Sequence[Sample], ids: Sequence[str]) -> Json:
    answers = [sample for case, sample in sorted(first_answers(samples).items()) if case in ids]
    cases = [
        {
            "case_id": sample.case,
            "checks": [{"id": name, **check} for name, check in sample.detail["checks"].items()],
            **pass_rates([sample]),
            **{
                key: sample.detail[key] for key in ("exit_code", "stdout", "stderr", "unstable") if key in sample.detail
            },
        }
        for sample in answers
    ]
    return {**pass_rates(answers), "cases": cases, "findings": audit_of(samples).get("findings", [])}


def _decision(experiment: Experiment) -> Json:
    assert experiment.decision
    decision, kept = asdict(experiment.decision), experiment.verdict == "keep"
    unmeasured: Json = {
        "must_have_pass_rate_before": None,
        "must_have_pass_rate_after": None,
        "must_have_regressions": [],
    }
    # The owner may have turned down what the referee would keep.
    ruled = decision["detail"] | ({} if kept else {"decision_class": "revert"})
    return {"decision": "keep" if kept else "revert", **unmeasured, **ruled, "reason": decision["reason"]}


def _diagnoses(state: RunState, plan: SkillPlan) -> str:
    bests = {"The baseline": state.origin} | {f"After iteration {kept.n}": kept.commit or "" for kept in state.kept}
    parts = [f"## {title}\n\n{fence(diagnosis(state, plan, c))}\n" for title, c in bests.items() if c in state.of_best]
    return "\n".join(["# Diagnosis\n", *parts])


def _report(state: RunState) -> str:
    patches = [
        (str(e.n), markdown(e.hypothesis), _decision(e)["decision_class"], markdown(words.reason_of(e)))
        for e in state.experiments
        if e.decision
    ]
    lines = [
        f"# {markdown(state.read(SkillTerms).name)}\n",
        f"{markdown(words.headline(state))}\n",
        *(f"- **{label}**: {markdown(line)}" for label, line in skill.rows(state.outcome)),
        *(f"- **Note**: {markdown(note)}" for note in (state.outcome.notes if state.outcome else ())),
        f"- **Stopped**: {markdown(words.stop_text(state))}",
        "\n## Patches\n",
        *table(("iteration", "patch", "decision", "reason"), patches),
    ]
    return "\n".join(lines) + "\n"
