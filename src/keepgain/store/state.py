"""A run's state: its ledger's events, folded."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from typing import TypeVar, cast

from keepgain.errors import BlockedCause
from keepgain.store.files import Json
from keepgain.store.keeps import Carried, Keep, LeftOut
from keepgain.store.records import (
    Allowance,
    Batch,
    Crash,
    Decision,
    Draw,
    Experiment,
    ExperimentRole,
    Flake,
    Outcome,
    Review,
    Sample,
    Unscored,
)
from keepgain.store.terms import CommandTerms, Record, Terms

_Record = TypeVar("_Record", bound=Record)


@dataclass
class RunState:
    id: str = ""
    started: str = ""
    study: Json = field(default_factory=dict)
    """The validated study, as of the last start or resume, with the budget in force."""
    setup: Json = field(default_factory=dict)
    """What the measure fixed before the first experiment, as it is stored. Code takes it through `terms` or `read`."""
    seed: int = 0
    """Every seed and random order of the run derives from this one, which no candidate sees."""
    baseline: str = ""
    origin: str = ""
    """Where the search began: the baseline, or an earlier run's best."""
    best: str = ""
    branch: str = ""
    driver: str = "proposer"
    """Who writes the candidates: `proposer`, or `outside` for whoever calls `try`."""
    unprotected: list[str] = field(default_factory=list)
    sandbox: int = 1
    """The sandbox that the run began with. 1: all is visible but a list of names. 2: closed by default."""
    identity: Json = field(default_factory=dict)
    binding: Json = field(default_factory=dict)
    model_changes: Counter[str] = field(default_factory=Counter)
    """By role, how often the owner changed the model before the first score. Its earlier answers are not used."""
    experiments: list[Experiment] = field(default_factory=list)
    kept: list[Experiment] = field(default_factory=list)
    """Every keep and take-back on the way to the best. `standing` has the changes that remain."""
    carried: Carried = field(default_factory=Carried)
    left_out: list[LeftOut] = field(default_factory=list)
    """Keeps that a replay could not place: at the start, or after a drop."""
    replayed_out: set[str] = field(default_factory=set)
    """The keys of the keeps that a `drop` event has removed from the best."""
    undecided: dict[int, Experiment] = field(default_factory=dict)
    batches: dict[int, Batch] = field(default_factory=dict)
    """By experiment, the batch of its present candidate."""
    trees: dict[str, int] = field(default_factory=dict)
    """The first experiment that proposed each tree; 0 is the baseline or origin."""
    memory: Json = field(default_factory=dict)
    of_best: dict[str, list[Sample]] = field(default_factory=dict)
    """By commit, samples of a best that were taken between experiments, or with which it won (side `candidate`)."""
    retired: dict[str, str] = field(default_factory=dict)
    """Proposers that have nothing more to offer, and why."""
    ablations: dict[int, Experiment] = field(default_factory=dict)
    """By kept experiment, the trial of the best without it."""
    stop: str | None = None
    stop_detail: str = ""
    plan: list[list[Draw]] | None = None
    """The confirmation, fixed before its first measurement."""
    confirmation: list[list[Sample]] = field(default_factory=list)
    confirmation_unscored: list[Unscored] = field(default_factory=list)
    follow_up: list[list[Sample]] = field(default_factory=list)
    """The rounds that came after the confirmation's plan: see `Measure.follow_up`."""
    unscored: list[Unscored] = field(default_factory=list)
    """Every draw of the run that gave no sample."""
    measurements: int = 0
    """The run's samples, of every stage."""
    flakes: list[Flake] = field(default_factory=list)
    seeds_replaced: dict[int, int] = field(default_factory=dict)
    """Seeds on which the best itself fails, each with the one that is used in its place."""
    outcome: Outcome | None = None
    blocked: str | None = None
    """Why the run waits for a person, in words."""
    blocked_cause: BlockedCause | None = None
    notes: list[Json] = field(default_factory=list)
    """Events that do not steer the climb, each with a `kind`: official, promotion, hold and so on."""
    updated: str = ""
    _records: dict[type[Record], Record] = field(default_factory=dict)
    _resumed: str = ""
    """When the run was last started or resumed."""
    _earlier_seconds: float = 0.0

    def read(self, kind: type[_Record]) -> _Record:
        """One typed part of the setup."""
        if kind not in self._records:
            self._records[kind] = kind.parse(self.setup)
        return cast(_Record, self._records[kind])

    @property
    def terms(self) -> Terms:
        return self.read(Terms)

    def seconds(self, at: str | None = None) -> float:
        """Time spent so far, leaving out the gaps before each resume."""
        since = datetime.fromisoformat(at or self.updated) - datetime.fromisoformat(self._resumed)
        return self._earlier_seconds + since.total_seconds()

    def experiment(self, n: int) -> Experiment:
        return self.experiments[n - 1]

    @property
    def dropped(self) -> dict[str, str]:
        """The owner's reason for each keep that they took back, by `Keep.key`."""
        last = {note["key"]: note for note in self.notes if note["kind"] in ("drop", "undrop")}
        return {key: note["reason"] for key, note in last.items() if note["kind"] == "drop"}

    @property
    def standing(self) -> list[Experiment]:
        """This run's keeps that neither the engine nor the owner has taken back, oldest first."""
        dropped = self.dropped
        return [kept for kept in self._changes_in_best() if f"{self.id}.{kept.n}" not in dropped]

    @property
    def taken_back(self) -> dict[int, int]:
        """By keep, the later experiment that took it back, as a second look or an ablation does."""
        return {each.takes_back: each.n for each in self.experiments if each.takes_back and each.verdict == "keep"}

    @property
    def keeps_in_best(self) -> list[Keep]:
        """The changes between the baseline and the best, carried ones first. After the run, some may be `dropped`."""
        carried = [keep for keep in self.carried.keeps if keep.key not in self.replayed_out]
        return [*carried, *(Keep.of(self.id, kept) for kept in self._changes_in_best())]

    @property
    def has_dropped_keep(self) -> bool:
        """Whether the best still holds a change that the owner has taken back."""
        return not self.dropped.keys().isdisjoint(keep.key for keep in self.keeps_in_best)

    def _changes_in_best(self) -> list[Experiment]:
        take_backs = {kept.n: kept.takes_back for kept in self.kept if kept.takes_back}
        gone = {*take_backs, *take_backs.values()}
        return [kept for kept in self.kept if kept.n not in gone]

    @property
    def search_id(self) -> str:
        """The run by whose numbers the owner names this one's keeps."""
        return self.carried.run if self.carried.confirms_only else self.id

    @property
    def takes_tries(self) -> bool:
        """Whether the candidates come from whoever calls `try`."""
        return self.driver == "outside"

    @property
    def handed_over(self) -> bool:
        """Whether the run was prepared for a job elsewhere, and this ledger lacks whatever that job did."""
        return bool(self.noted("prepared")) and not self.noted("executing") and not self.outcome

    @property
    def is_flaky(self) -> bool:
        return bool(self.flakes or self.read(CommandTerms).baseline_failures)

    @property
    def answered(self) -> bool:
        """Whether a case has been scored, so that later answers must come from the same model."""
        searched = (sample for experiment in self.experiments for sample in experiment.samples)
        return any(sample.case for sample in chain(*self.of_best.values(), searched))

    @property
    def has_measured(self) -> bool:
        """Whether the measure has worked. One that never has is more likely mistyped than down."""
        return bool(self.measurements or self.read(CommandTerms).samples)

    @property
    def unapplied_edits(self) -> str:
        """What the study file holds that the run does not follow, in words."""
        return next((str(note["problem"]) for note in reversed(self.noted("study-edit"))), "")

    @property
    def drifted(self) -> list[str]:
        """The benchmark's files that the owner has changed since the run began."""
        return [path for note in self.noted("drift") for path in note["paths"]]

    def reseeded(self, draw: Draw) -> Draw:
        """The draw as it is taken, which has another seed if its own was replaced."""
        while draw.seed in self.seeds_replaced:
            draw = replace(draw, seed=self.seeds_replaced[draw.seed])
        return draw

    def is_in_batch(self, experiment: Experiment) -> bool:
        """Whether it has joined a batch, and not left it by a verdict or a crash."""
        return self.undecided.get(experiment.n) is experiment and experiment.n in self.batches and not experiment.crash

    def is_beside_a_keep(self, experiment: Experiment) -> bool:
        """Whether it was in a batch against a best that has been replaced, as the siblings of a winner were."""
        return experiment.n in self.batches and experiment.parent != self.best

    def noted(self, kind: str) -> list[Json]:
        return [note for note in self.notes if note["kind"] == kind]

    def apply(self, event: Json) -> None:
        getattr(self, f"_on_{event['event']}")(event)
        # What the owner adds while the run waits or after its end is no part of its time.
        aside = event["event"] in ("note", "review") or (self.outcome and event["event"] != "outcome")
        if not aside:
            self.updated = event["time"]

    def _take(self, event: Json, *names: str) -> None:
        for name in names:
            setattr(self, name, event[name])

    def _on_start(self, event: Json) -> None:
        self._take(event, "id", "study", "seed", "baseline", "origin", "branch", "driver")
        self._take(event, "unprotected", "identity", "binding")
        self.sandbox = event.get("sandbox", 1)
        self.best = self.origin
        self.started = self._resumed = event["time"]
        self.trees = dict.fromkeys(event["trees"], 0)
        self._on_setup(event)
        if "carried" in event:
            self.carried = Carried.parse(event["carried"])
            self.left_out = list(self.carried.left_out)
        elif self.origin != self.baseline:  # version 0.1 carried an earlier best over in one piece
            self.carried = Carried(keeps=[Keep(self.id, 0, "the best of an earlier run", self.baseline, self.origin)])
        if self.carried.confirms_only:
            self.stop, self.stop_detail = "no_search", f"it only confirms keeps of run {self.carried.run}"

    def _on_resume(self, event: Json) -> None:
        self._earlier_seconds = self.seconds()
        self._resumed = event["time"]
        self._take(event, "study", "unprotected")
        self.binding = event.get("binding", self.binding)
        self.model_changes.update(event.get("models_changed", ()))
        self.blocked = self.blocked_cause = None
        if event["reopen"]:
            self.stop, self.stop_detail, self.plan, self.outcome = None, "", None, None
            self.follow_up = []

    def _on_budget(self, event: Json) -> None:
        self.study = self.study | {"budget": event["budget"]}

    def _on_setup(self, event: Json) -> None:
        self.setup = event["setup"]
        self._records.clear()
        self.memory = self.terms.memory

    def _on_open(self, event: Json) -> None:
        experiment = Experiment(event["n"], event["parent"], event["proposer"], event["time"], self.memory)
        experiment.base, experiment.role = event.get("base", experiment.parent), _role_of(event)
        self.experiments[experiment.n - 1 : experiment.n] = [experiment]
        self.undecided[experiment.n] = experiment

    def _on_withdraw(self, event: Json) -> None:
        del self.undecided[event["n"]]
        self.experiments.pop()

    def _on_retire(self, event: Json) -> None:
        self.retired[event["proposer"]] = event["reason"]

    def _on_candidate(self, event: Json) -> None:
        experiment = self.experiment(event["n"])
        if batch := self.batches.pop(experiment.n, None):
            batch.members[experiment.n] = replace(experiment)
        for name in ("parent", "commit", "tree", "hypothesis", "data", "added", "removed", "removes_code"):
            setattr(experiment, name, event[name])
        experiment.base = event.get("base", experiment.parent)
        if experiment.parent == self.best:
            experiment.memory = self.memory
        experiment.repairs += experiment.crash is not None
        experiment.crash, experiment.rounds, experiment.approved = None, [], None
        experiment.unscored, experiment.review = [], None
        experiment.submitted = experiment.submitted or event["time"]
        self.trees.setdefault(event["tree"], experiment.n)

    def _on_effort(self, event: Json) -> None:
        self.subject(event).allowance = Allowance(event["effort"], event["usual"])

    def _on_batch(self, event: Json) -> None:
        batch = Batch({n: self.experiment(n) for n in event["members"]})
        self.batches |= dict.fromkeys(batch.members, batch)

    def _on_cut(self, event: Json) -> None:
        for n in event["members"]:
            self.batches[n].cut[n] = len(self.experiment(n).rounds)

    def _on_crash(self, event: Json) -> None:
        self.experiment(event["n"]).crash = Crash(event["reason"], event["output"])

    def _on_samples(self, event: Json) -> None:
        samples = [Sample(**sample) for sample in event["samples"]]
        unscored = [Unscored(**each) for each in event.get("unscored", ())]
        self.measurements += len(samples)
        self.unscored += unscored
        if event.get("follow_up"):
            self.follow_up.append(samples)
        elif event["stage"] == "confirm":
            self.confirmation.append(samples)
            self.confirmation_unscored += unscored
        elif event["stage"] == "best":
            for sample in samples:
                self.of_best.setdefault(sample.commit, []).append(sample)
        else:
            experiment = self.subject(event)
            experiment.rounds.append(samples)
            experiment.unscored += unscored
            experiment.measurements += len(samples)

    def _on_flake(self, event: Json) -> None:
        fields = event["flake"]
        self.flakes.append(replace(Flake(**fields), draw=Draw(**fields["draw"]) if fields["draw"] else None))

    def _on_reseed(self, event: Json) -> None:
        self.seeds_replaced[event["old"]] = event["new"]

    def _on_review(self, event: Json) -> None:
        self.experiment(event["n"]).approved = event["approved"]

    def _on_reviewer(self, event: Json) -> None:
        self.experiment(event["n"]).review = Review(**event["review"])

    def _on_verdict(self, event: Json) -> None:
        experiment = self.subject(event)
        decision = experiment.decision = Decision(**event["decision"])
        experiment.decided, experiment.crash = event["time"], None
        if event["stage"] == "ablation":
            return
        del self.undecided[experiment.n]
        if decision.memory is not None and experiment.parent == self.best:
            self.memory = decision.memory
        if decision.verdict == "keep" and experiment.commit:
            self.best = experiment.commit
            self.kept.append(experiment)
            if self.terms.reuses_answers and experiment.n in self.batches:
                self.of_best[self.best] = [sample for sample in experiment.samples if sample.side == "candidate"]

    def _on_drop(self, event: Json) -> None:
        """The best becomes a replay of the keeps that remain."""
        self.replayed_out |= set(event["without"])
        self.left_out += map(LeftOut.parse, event["left_out"])
        self.kept = [kept for kept in self._changes_in_best() if f"{self.id}.{kept.n}" not in self.replayed_out]
        self.best = event["best"]
        if event["memory"] is not None:
            self.memory = event["memory"]

    def _on_ablate(self, event: Json) -> None:
        n, role = event["n"], ExperimentRole.ABLATION
        trial = self.ablations[n] = Experiment(n, event["parent"], role.value, event["time"], self.memory, role=role)
        trial.commit, trial.hypothesis, trial.removes_code = event["commit"], self.experiment(n).hypothesis, True

    def _on_stop(self, event: Json) -> None:
        self.stop, self.stop_detail = event["stop"], event["detail"]

    def _on_confirm(self, event: Json) -> None:
        self.plan = [[Draw(**draw) for draw in draws] for draws in event["plan"]]

    def _on_outcome(self, event: Json) -> None:
        self.outcome = Outcome(**event["outcome"])

    def _on_blocked(self, event: Json) -> None:
        self.blocked = event["reason"]
        self.blocked_cause = event.get("cause", "receipts")  # where none was recorded, only the receipts can tell

    def _on_note(self, event: Json) -> None:
        self.notes.append(event["note"] | {"time": event["time"]})

    def subject(self, event: Json) -> Experiment:
        """The experiment or ablation trial that an event is about."""
        return self.ablations[event["n"]] if event["stage"] == "ablation" else self.experiment(event["n"])


def _role_of(opening: Json) -> ExperimentRole:
    """The role in an `open` event. A ledger that records none gave it as the proposer's name."""
    name = opening.get("role", opening["proposer"])
    return next((role for role in ExperimentRole if role == name), ExperimentRole.PROPOSER)
