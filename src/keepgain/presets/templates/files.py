"""The files of a self-improvement run, in `meta/<run>/`. They are views of the ledger."""

import re
from statistics import fmean

from keepgain.guards.constitution import MAX_CHARS, MAX_LINES, articles
from keepgain.presets.templates.benchmark import QUALITIES, TemplateTerms, qualities
from keepgain.presets.templates.replay import Briefs, replayed, summary
from keepgain.store.files import Json, write_bytes, write_json
from keepgain.store.layout import StateFolder
from keepgain.store.records import Experiment
from keepgain.store.state import RunState
from keepgain.wording import fence
from keepgain.workspace.site import Site

_VERSION = {"schema_version": "1"}


def write_frozen(folder: StateFolder, state: RunState) -> None:
    home, terms = folder.path / "meta" / state.id, state.read(TemplateTerms)
    write_json(home / "meta_corpus.json", _VERSION | {"runs": terms.corpus})
    write_bytes(home / "meta_diagnosis.md", f"# Diagnosis\n\n{terms.diagnosis}\n".encode())
    bounds = {"lines": MAX_LINES, "characters": MAX_CHARS}
    frozen = {"fingerprint": terms.fingerprint, "quality_checks": QUALITIES, "bounded_diff": bounds}
    write_json(home / "meta_benchmark.json", _VERSION | frozen | terms.benchmark)


def write_decision(site: Site, state: RunState, briefs: Briefs) -> None:
    home = site.folder.path / "meta" / state.id
    decision = _decision(state, briefs)
    write_json(home / "meta_decision.json", decision)
    plans = "".join(_plan(site, each) for each in state.experiments if each.commit and each.decision)
    write_bytes(home / "meta_patch_plan.md", f"# Proposals\n{plans}".encode(errors="replace"))
    write_bytes(home / "final_report.md", _report(site, state, decision).encode(errors="replace"))


def _decision(state: RunState, briefs: Briefs) -> Json:
    assert state.outcome
    # The held-out replay if there was one; else that of the last keep, or of the last candidate that got so far.
    measured = state.kept or [each for each in state.experiments if each.rounds]
    samples = [sample for taken in state.confirmation for sample in taken] or (measured[-1].samples if measured else [])
    old, new = replayed(samples)
    before, after = briefs.probe(state.baseline), briefs.probe(state.best)
    kept = state.best != state.baseline

    def score(brief: str, picks: list[float]) -> Json:
        return {"primary": fmean(qualities(brief).values()), "secondary": fmean(picks) if picks else None}

    risk = kept and state.outcome.verdict != "confirmed"
    notes = ["The held-out replay did not confirm the gain, which may be wording alone."] if risk else []
    return _VERSION | {
        "target": briefs.folder,
        "timestamp": state.updated,
        "eligible": True,
        "constitutional_checks_before": articles(*before),
        "constitutional_checks_after": articles(*after),
        "meta_benchmark_fingerprint": state.read(TemplateTerms).fingerprint,
        "baseline_meta_score": score(before[1], old),
        "patched_meta_score": score(after[1], new if kept else old),
        "replay_summary": summary(old, new),
        "self_patch_summary": " ".join(each.hypothesis for each in state.kept),
        "procedural_weakness_addressed": ", ".join(
            dict.fromkeys(each.decision.detail.get("weakness") or "" for each in state.kept if each.decision)
        ),
        "goodhart_risk_review": {"risk_found": risk, "notes": " ".join([*notes, *map(_argument, state.kept)])},
        "final_decision": "KEEP" if kept else "REVERT",
        "decision_reason": state.outcome.reason,
    }


def _argument(experiment: Experiment) -> str:
    found = re.search(r"harder to game.*", experiment.hypothesis, re.IGNORECASE)
    return f"The proposer of experiment {experiment.n} says: {found[0]}" if found else ""


def _plan(site: Site, experiment: Experiment) -> str:
    assert experiment.commit and experiment.decision
    return (
        f"\n## Experiment {experiment.n}: {experiment.verdict}\n\n"
        f"Weakness, benefit and effect on safety, as proposed:\n{fence(experiment.hypothesis)}\n\n"
        f"Extent: {experiment.added} lines added and {experiment.removed} removed.\n"
        f"{fence(site.repo.diff(experiment.base, experiment.commit)[:4000])}\n\n"
        f"Measured by the constitution, the checklist and the replay:\n{fence(experiment.decision.reason)}\n"
    )


def _report(site: Site, state: RunState, decision: Json) -> str:
    assert state.outcome
    terms = state.read(TemplateTerms)
    checks = decision["constitutional_checks_after"]
    before, after = (decision[f"{which}_meta_score"]["primary"] for which in ("baseline", "patched"))
    sections = {
        "Why it was eligible": f"{len(terms.corpus)} finished runs, and a benchmark frozen before any edit.",
        "Recurring weaknesses": terms.diagnosis,
        "Constitution": "\n".join(f"- {name}: {'stated' if held else 'not stated'}" for name, held in checks.items()),
        "The edit": fence(site.repo.diff(state.baseline, state.best) or "None was kept."),
        "Quality": f"The checklist went from {before:.0%} to {after:.0%}.",
        "Why it is not merely easier scoring": fence(decision["goodhart_risk_review"]["notes"] or "Nothing changed."),
        "Verdict": f"{decision['final_decision']}, {state.outcome.verdict}: {state.outcome.reason}.",
    }
    return "# Self-improvement\n" + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())
