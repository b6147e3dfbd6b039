"""The kit as a measure: both instructions answer every case, and the screen is the rule."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

from keepgain.errors import Blocked, InputError
from keepgain.measures import cost
from keepgain.measures.base import Bench, Job, Measure, Survey
from keepgain.measures.kit.calls import generating, kit_model, labelling, provider_record
from keepgain.measures.kit.folder import Kit, open_kit
from keepgain.measures.kit.history import History
from keepgain.measures.kit.screen import CASES_TO_IMPROVE, compare, objection
from keepgain.referee.cases import Interval, gain_interval, means, unit_means
from keepgain.store.files import Json, canonical, read_json, sha256
from keepgain.store.records import Decision, Draw, Experiment, Outcome, Sample, Unscored
from keepgain.store.spare import may_be_withdrawn
from keepgain.store.spend import inventory, verify_receipts
from keepgain.store.state import RunState
from keepgain.study.kit import CASES, CONFIG, SKILL
from keepgain.workspace import bundle
from keepgain.workspace.site import Site

_SIDES = {"best": "baseline", "candidate": "candidate"}
_ROUNDS = (("candidate", "development"), ("best", "heldout"), ("candidate", "heldout"))
_CONTEXT_FACTOR = 4
_ELIGIBLE = "the screen makes it eligible for review"


class KitScreen(Measure):
    @cached_property
    def kit(self) -> Kit:
        return open_kit(self.site.place.folder)

    def private_files(self) -> list[str]:
        return [CASES, "truth"]

    def survey(self, baseline: str, origin: str) -> Survey:
        kit, folder, config = self.kit, self.site.folder, self.kit.config
        if origin != baseline:
            raise InputError("A kit always starts from its approved baseline. Leave out --from-best.")
        history = History.read_or_blank(folder, kit)
        history.require_baseline(kit.binding["baselineSha256"])
        if not (folder.pending.exists() and history.holds(kit)):  # a pending run is taken over with its cases
            history.require_fresh(kit)
        self._require_context_fits()
        cases = [{"id": case.id, "split": case.split, "group": case.group} for case in kit.cases]
        setup = {"rule": "screen", "metric": "accuracy", "direction": "higher", "points": True, "rows": cases}
        counts = f"{len(kit.split('development'))} development and {len(kit.split('heldout'))} held out"
        rows = [
            ("Cases", f"{counts}, each answered {config.repeats} times under both instructions"),
            ("Rule", f"in each split, no answer regresses and at least {CASES_TO_IMPROVE} cases improve"),
            ("Calls", f"{kit.binding['worstCaseCalls']} to {config.model}"),
        ]
        return Survey(setup | {"repeats": config.repeats, "approved_by": config.approved_by}, rows + self._cost())

    def _cost(self) -> list[tuple[str, str]]:
        """The plan's rows on dollars. Each case is answered under the baseline and under its revision."""
        kit, config, model = self.kit, self.kit.config, kit_model(self.site, self.kit, "target")
        label, answers = config.labels[0], cost.Cost()
        for case in kit.cases:
            request = labelling(kit, "baseline", kit.baseline, case, 0)
            longest = replace(request, system="x" * config.max_input_chars)
            usual = cost.of_call(model, request, len(label))
            answers += usual + replace(usual, worst=model.worst_usd(longest))
        observed = [(case, n, label) for case in kit.split("development") for n in range(config.repeats)]
        revision = cost.of_call(model, generating(kit, observed), len(kit.baseline))
        measuring = cost.Measuring(each=answers.times(config.repeats), basis=cost.call_basis(model, request))
        return cost.describe(self.site.study.budget, measuring, cost.Proposing(1, revision))[0]

    def _require_context_fits(self) -> None:
        config, longest = self.kit.config, max(self.kit.config.labels, key=len)
        observed = [(case, n, longest) for case in self.kit.split("development") for n in range(config.repeats)]
        if (size := len(generating(self.kit, observed).user)) > (limit := config.max_input_chars * _CONTEXT_FACTOR):
            raise InputError(
                f"The generator would be shown {size:,} characters, and may see {limit:,}: {_CONTEXT_FACTOR} times "
                f"`maxInputChars`. Raise that in {CONFIG}, or use fewer development cases or repeats."
            )

    def binding(self, state: RunState) -> Json:
        return self.kit.binding

    def begin(self, state: RunState) -> None:
        folder = self.site.folder
        history = History.read_or_blank(folder, self.kit, state.id)
        if folder.pending.exists():
            if read_json(folder.pending).get("stateSha256") != sha256(folder.summary.read_bytes()):
                raise Blocked(f"{folder.summary} has changed since run {state.id} was prepared. Restore it from git.")
        elif not history.holds(self.kit):
            history.write(history.exposure.adding(self.kit.binding["allProvenance"]).fields())
        if not may_be_withdrawn(state):
            History.read(folder).exposure.write_spare(folder.summary)
        _pack(self.site, state)

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return _KitBench(self.site, self.kit, state)

    def of_best(self, state: RunState) -> list[Draw]:
        return [] if state.of_best else _draws(state, "best", state.baseline, "development")

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        if len(experiment.rounds) < len(_ROUNDS):
            side, split = _ROUNDS[len(experiment.rounds)]
            return _draws(state, side, state.baseline if side == "best" else str(experiment.commit), split)
        reason = objection(_comparison(state)["movements"], _pairs(state))
        decision = Decision("discard", f"the screen holds: {reason}") if reason else Decision("keep", _ELIGIBLE)
        if not (scores := _scores(state, "development")):
            return decision
        _, score, gain = scores
        return replace(decision, score=score, gain=gain.mean, low=gain.low, high=gain.high)

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        """None: the screen has had the held-out answers taken, whatever the candidate did in development."""
        return []

    def conclude(self, state: RunState) -> Outcome:
        if not state.kept or not (scores := _scores(state, "heldout")):
            decision = state.experiments[0].decision if state.experiments else None
            return Outcome("unchanged", decision.reason if decision else "the run ended before its screen")
        before, after, gain = scores
        shown = "lies above zero" if gain.low > 0 else "includes zero"
        reason = f"{_ELIGIBLE}, and the interval on the held-out cases {shown}"
        return Outcome(
            "confirmed" if gain.low > 0 else "unconfirmed", reason, gain.mean, gain.low, gain.high, before, after
        )

    def result(self, state: RunState) -> Json:
        calls = self.site.folder.calls(state.id)
        if faults := verify_receipts(calls):
            raise Blocked(f"There is no comparison, since a receipt in {calls} does not match. {faults[0]} Restore it.")
        experiment = state.experiments[0] if state.experiments else None
        skill = self.site.repo.read(experiment.commit, SKILL).decode() if experiment and experiment.commit else None
        generation = experiment.data.get("generation") if experiment else None
        answers = {name: _answers(state, side) for side, name in _SIDES.items()}
        records = [generation, *(row["provider"] for rows in answers.values() for row in rows)]
        return answers | {
            "candidateSkill": skill,
            "candidateSkillSha256": sha256(skill) if skill else state.binding["baselineSha256"],
            "generation": generation,
            "comparison": _comparison(state),
            "callReceipts": [record for record in inventory(calls) if "successSha256" in record],
            "totalTokensReported": _tokens(record for record in records if record),
            "dollarCost": "unknown; reconcile with account billing",
        }

    def end(self, state: RunState) -> None:
        history = History.read(self.site.folder)
        if history.state.get("latestProposalRunId") != state.id:
            history.write({"cycle": history.state.get("cycle", 0) + 1, "latestProposalRunId": state.id})


class _KitBench:
    log = ""

    def __init__(self, site: Site, kit: Kit, state: RunState) -> None:
        self._site, self._kit, self._state = site, kit, state
        self._model = kit_model(site, kit, "target")

    def vet(self, commit: str, *, keeping: bool) -> None:
        """A kit has no checks. The candidate is saved before anything is spent on it."""
        _pack(self._site, self._state)

    def take(self, job: Job) -> list[Sample | Unscored]:
        cases = {case.id: case for case in self._kit.cases}
        skill = self._site.repo.read(job.draws[0].commit, SKILL).decode(errors="replace")
        asked = [(draw, cases[str(draw.case)]) for draw in job.draws]
        requests = [labelling(self._kit, _SIDES[draw.side], skill, case, draw.repeat) for draw, case in asked]
        samples, unscored = [], []
        for (draw, case), answer in zip(asked, self._model.ask_all(requests), strict=True):
            if answer.ok:
                label = answer.value["label"]
                detail = {"answer": label, "expected": case.expected, "provider": provider_record(answer)}
                passed = float(label == case.expected)
                samples.append(Sample(draw.side, draw.commit, passed, 0, case.id, draw.repeat, detail=detail))
            else:
                unscored.append(Unscored.of(draw, answer.cause or answer.status, answer.reason))
        if job.stage == "best" and not samples:
            raise Blocked(
                "Every answer of the baseline was written off, so the generator has nothing to read. Send some again "
                "with `keepgain reconcile --resend CALL...`, or close the run with `keepgain finish --abandon`."
            )
        return [*samples, *unscored]

    def close(self) -> None:
        """It holds nothing."""


def _pack(site: Site, state: RunState) -> None:
    """A kit's workflow keeps only results/, and that must be enough to resume on another machine."""
    bundle.pack(site.repo, site.folder.path, state.id, state.baseline, state.branch)


def executed_line(result: Json) -> str:
    """What `execute` prints."""
    fields = {"runId": result["runId"], "screen": result["comparison"]["screen"], "calls": result["actualCalls"]}
    return canonical(fields | {"dollarCost": "unknown"})


def _draws(state: RunState, side: str, commit: str, split: str) -> list[Draw]:
    cases = [row["id"] for row in state.setup["rows"] if row["split"] == split]
    return [Draw(side, commit, case=case, repeat=n) for case in cases for n in range(state.setup["repeats"])]


def _pairs(state: RunState) -> int:
    return int(len(state.setup["rows"]) * state.setup["repeats"])


def _answers(state: RunState, side: str) -> list[Json]:
    splits = {row["id"]: row["split"] for row in state.setup["rows"]}
    samples = state.of_best.get(state.baseline, []) + (state.experiments[0].samples if state.experiments else [])
    return [
        {"id": sample.case, "split": splits[sample.case], "repetition": sample.repeat, "pass": sample.value == 1}
        | {"expected": sample.detail["expected"], "observed": sample.detail["answer"]}
        | {"provider": sample.detail["provider"]}
        for sample in samples
        if sample.side == side
    ]


def _comparison(state: RunState) -> Json:
    return compare(_answers(state, "best"), _answers(state, "candidate"), _pairs(state))


def _scores(state: RunState, split: str) -> tuple[float, float, Interval] | None:
    """The baseline's score, the candidate's, and the gain. A group of cases is one unit of evidence."""
    groups = {row["id"]: row["group"] for row in state.setup["rows"]}
    rows = [row for row in _comparison(state)["movements"] if row["split"] == split]
    if not rows:
        return None
    before, after = (
        unit_means(means((row["id"], row[f"{name}Pass"]) for row in rows), groups) for name in _SIDES.values()
    )
    gain = gain_interval([after[group] - before[group] for group in before])
    return fmean(before.values()), fmean(after.values()), gain


def _tokens(records: Iterable[Json]) -> int | str:
    totals: list[Any] = [(record["usage"] or {}).get("total_tokens") for record in records]
    return sum(totals) if all(isinstance(total, int) for total in totals) else "unknown"
