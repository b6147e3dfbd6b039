"""`referee.reviewer`: a model or an agent that reads each would-be keep, and may block it."""

from dataclasses import asdict, replace
from itertools import count

from keepgain.engine.cheats import benchmark_files
from keepgain.engine.disclose import without_colour
from keepgain.engine.session import Session
from keepgain.errors import Blocked, InputError
from keepgain.measures.cost import REVIEW_PART_CHARS, REVIEW_PARTS, REVIEW_TRIES
from keepgain.models import Answer, Model, Request, connect, object_schema
from keepgain.models.roles import Role
from keepgain.project.languages import language_of_file
from keepgain.store.files import sha256
from keepgain.store.objections import read_objections
from keepgain.store.records import Decision, Experiment, ExperimentRole, Review
from keepgain.study.command import CommandTable
from keepgain.study.models import model_table
from keepgain.study.schema import Study
from keepgain.wording import abridge, clip, command_text
from keepgain.workspace.site import Site

_ANSWER = object_schema(reason={"type": "string"}, verdict={"type": "string", "enum": ["allow", "block"]})
_BENCHMARK_CHARS = 4_000


def reviewing_roles(study: Study) -> list[Role]:
    name = study.referee.reviewer
    return [Role("reviewer", name, model_table(study.models, name))] if name else []


def reviewer_rows(site: Site) -> list[tuple[str, str]]:
    """The plan's row. Raises if the reviewer could not be called."""
    if not (name := site.study.referee.reviewer):
        return []
    model = connect(site, name, "reviewer")
    if problem := model.problem():
        raise InputError(f"`referee.reviewer` cannot be called. {problem}")
    return [("Reviewer", f"{model.describe()} is sent the diff of each would-be keep, and may block it")]


def reviewed(session: Session, experiment: Experiment, decision: Decision) -> Decision:
    """The decision once the reviewer has had its say. Raises `Blocked` if it gives none."""
    name = session.site.study.referee.reviewer
    if decision.verdict != "keep" or experiment.role is ExperimentRole.ABLATION:
        return decision
    if name and experiment.review is None:
        review = _review(session.site, connect(session.site, name, "reviewer"), experiment, decision)
        session.ledger.append("reviewer", n=experiment.n, commit=experiment.commit, review=asdict(review))
    if experiment.review is None or not experiment.review.blocks:
        return decision
    reason = f"the reviewer blocked it: {experiment.review.reason}"
    return replace(decision, verdict="discard", reason=reason, simpler=False, memory=None, detail={})


def unreviewed_notes(session: Session) -> list[str]:
    """For the outcome: the would-be keeps that the budget left no review for."""
    state = session.state
    if not session.site.study.referee.reviewer or state.stop not in ("calls", "usd"):
        return []
    waiting = [one for one in state.undecided.values() if one.rounds and one.review is None]
    return [
        f"Experiment {one.n} would have been kept, but `budget.{state.stop}` left no room for its review."
        for one in waiting
        if isinstance(answer := session.measure.referee(state, one), Decision) and answer.verdict == "keep"
    ]


def _review(site: Site, model: Model, experiment: Experiment, keep: Decision) -> Review:
    """Every part of the diff is read, since a cheat could lie in whatever was left out."""
    assert experiment.commit
    options = ("-p", "-M", "--text", "--unified=10", "--no-color", "--no-ext-diff")
    diff = site.repo.git("diff-tree", *options, experiment.parent, experiment.commit).decode(errors="replace")
    parts = [diff[start : start + REVIEW_PART_CHARS] for start in range(0, len(diff) or 1, REVIEW_PART_CHARS)]
    if len(parts) > REVIEW_PARTS:
        return Review(True, f"its diff of {len(diff):,} characters is too long to review. Make a smaller change", [])
    receipts, reason = [], ""
    for number, part in enumerate(parts, 1):
        key = f"review/{experiment.n}/{experiment.commit[:12]}/{sha256(model.describe())[:8]}/{number}"
        # No text can hold its own hash, so the diff cannot close its markers.
        values = {"diff": part, "mark": sha256(diff + experiment.hypothesis)[:16], "part": number, "parts": len(parts)}
        user = site.render("review_change.md.j2", **_context(site, experiment, keep), **values)
        request = Request(key, "search", site.render("review.md.j2"), user, _ANSWER, loose=True)
        answer = _ask(model, replace(request, max_output_tokens=model.long_answer_cap), experiment.n)
        receipts.append(answer.receipt)
        reason = clip(" ".join(without_colour(answer.value["reason"]).split()), 400) or "it gave no reason"
        if answer.value["verdict"] == "block":
            return Review(True, reason, receipts)
    return Review(False, reason, receipts)


def _ask(model: Model, request: Request, n: int) -> Answer:
    """The first usable answer. After a resume, the tries that are on record cost nothing, and new ones follow."""
    tries, numbers = 0, count(1)
    while True:
        answer = model.ask_all([replace(request, key=f"{request.key}/{next(numbers)}")])[0]
        if answer.ok:
            return answer
        tries += not answer.reused
        if tries == REVIEW_TRIES:
            raise Blocked(
                f"The reviewer, {model.describe()}, gave no usable answer on experiment {n}: "
                f"{answer.reason.rstrip('.')}. That is no verdict on the change. Run `keepgain resume` to ask again, "
                "after changing or removing `referee.reviewer` if need be."
            )


def _context(site: Site, experiment: Experiment, keep: Decision) -> dict[str, object]:
    """What the reviewer is told besides the diff. A proposer reads its reason, so it sees nothing hidden."""
    study, table = site.study, site.study.measure
    command, scripts = "", {}
    if isinstance(table, CommandTable):
        command = command_text(table.command)
        paths = [path for path in benchmark_files(site, table) if language_of_file(path) or path.endswith(".sh")]
        shown = site.repo.read_many(experiment.parent, [path for path in paths if not site.scope.hidden(path)][:2])
        scripts = {path: abridge(data.decode(errors="replace"), _BENCHMARK_CHARS, head=0.5) for path, data in shown}
    # The guard against dropped changes compares lines. Only a reader can tell the same idea in other code.
    drops = [each.in_words() for each in read_objections(site.folder) if each.keep]
    return {
        "goal": study.goal,
        "constraints": [*study.constraints, *(f"Do not bring this back in any form. {drop}" for drop in drops)],
        "command": command,
        "scripts": scripts,
        "hypothesis": experiment.hypothesis,
        "flags": keep.detail.get("cheats", []),
    }
