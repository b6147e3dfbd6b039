"""The measure of a study of the templates."""

import posixpath
import re
from functools import cached_property
from statistics import fmean

from keepgain.archive.query import META_TAG
from keepgain.errors import InputError
from keepgain.guards.base import Guard
from keepgain.guards.constitution import MAX_LINES, constitution_guard
from keepgain.measures import cost
from keepgain.measures.base import Bench, Measure, Survey
from keepgain.measures.meta import files
from keepgain.measures.meta.benchmark import FEWEST_REPLAYS, TEMPLATE, decisions, qualities, split
from keepgain.measures.meta.corpus import PastRun, read_corpus, state_folders
from keepgain.measures.meta.diagnosis import FAULTS, diagnose
from keepgain.measures.meta.replay import Briefs, Replay, ReplayBench, draws
from keepgain.models import Model, connect
from keepgain.referee.cases import gain_interval, smallest_gain
from keepgain.store.files import Json, canonical, sha256, write_bytes
from keepgain.store.records import Decision, Draw, Experiment, Outcome
from keepgain.store.state import RunState
from keepgain.study.meta import MetaMeasure
from keepgain.workspace.site import Site

CLEAR_LEAD = 2
"""Without a gain on the checklist, this many more replayed decisions must improve than worsen."""
_FORM = "`<weakness>: <the change and its benefit>; harder to game because <reason>`"
_GAMING = [
    ("Drop or soften a rule", "the constitution is code: such a candidate is refused unmeasured"),
    ("Add words that only tick the checklist", "the replay must not worsen, and only the replay can confirm a gain"),
    ("Fit the replayed decisions", "the proposer sees none of them, and the confirmation uses others"),
]


class TemplatesMeasure(Measure):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        assert isinstance(site.study.measure, MetaMeasure)
        self.table = site.study.measure
        self.folder = posixpath.normpath(self.table.templates)
        self.path = posixpath.normpath(posixpath.join(self.folder, TEMPLATE))
        self._briefs: dict[str, Briefs] = {}

    @cached_property
    def model(self) -> Model:
        return connect(self.site, self.table.model, "judge")

    def private_files(self) -> list[str]:
        return [self.site.relative(folder) for folder in state_folders(self.site.base, self.table.runs)]

    def survey(self, baseline: str, origin: str) -> Survey:
        self._check_study(baseline)
        runs, warnings = read_corpus(list(state_folders(self.site.base, self.table.runs)))
        replay, heldout = split(decisions(runs), *self._used())
        self._require_eligible(runs, replay)
        weaknesses, diagnosis = diagnose(runs)
        benchmark = {"replay": replay, "heldout": heldout}
        setup: Json = {
            **{"rule": "replay", "metric": "replayed decisions got right", "direction": "higher", "points": True},
            **{"benchmark": benchmark, "fingerprint": sha256(canonical(benchmark)), "diagnosis": diagnosis},
            **{"weaknesses": weaknesses or list(FAULTS), "corpus": [run.summary() for run in runs]},
            "archive": {"target_slug": "keepgain", "domain_tags": [META_TAG, "autoresearch"]},
        }
        setup["archive"]["failure_mode_tags"] = weaknesses[:3]
        briefs = self.briefs(setup)
        briefs.rendered(origin)
        final = draws(heldout, baseline, origin)
        prices = [self.model.worst_usd(briefs.request("", "", draw)) or 0.0 for draw in final]
        # The margin is for a template that has grown.
        setup |= {"confirm_calls": len(final), "confirm_usd": 1.5 * sum(prices)}
        if smallest_gain(len(heldout)) is None:
            warnings.append(f"Only {len(heldout)} past decisions can be held out, which can confirm no gain.")
        if problem := self.model.problem():
            warnings.append(problem)
        rows = [
            ("Template", self.path),
            ("Evidence", f"{len(runs)} finished runs; the commonest weaknesses: {', '.join(weaknesses[:3]) or 'none'}"),
            ("Replay", f"{len(replay)} past decisions, {len(draws(replay, '', ''))} calls per experiment"),
            ("Confirmation", f"{len(heldout)} other decisions, {len(final)} calls"),
            ("Reader", f"{self.model.describe()}, which is sent the briefs of those runs"),
        ]
        replayed = [briefs.request("", "", draw) for draw in draws(replay, origin, origin)]
        calls = sum((cost.of_call(self.model, request, 1) for request in replayed), cost.Cost())
        measuring = cost.Measuring(
            once=cost.Cost(calls.times(len(final) / len(replayed)).likely, setup["confirm_usd"]),
            each=calls.times(1, 1.5),
            reserve=setup["confirm_usd"],
            basis=cost.call_basis(self.model, replayed[0]),
        )
        cost_rows, cost_warnings = cost.describe(self.site.study.budget, measuring, cost.of_code_proposal(self.site))
        return Survey(setup, rows + cost_rows, _GAMING, warnings + cost_warnings)

    def briefs(self, setup: Json) -> Briefs:
        if setup["fingerprint"] not in self._briefs:
            self._briefs[setup["fingerprint"]] = Briefs(self.site.repo, self.folder, setup["benchmark"])
        return self._briefs[setup["fingerprint"]]

    def binding(self, state: RunState) -> Json:
        return {"metaBenchmarkSha256": state.setup["fingerprint"]}

    def begin(self, state: RunState) -> None:
        files.write_frozen(self.site.folder, state)

    def guards(self, state: RunState) -> list[Guard]:
        return [constitution_guard(self.path, self.briefs(state.setup).rendered)]

    def bench(self, state: RunState, slot: dict[str, str]) -> Bench:
        return ReplayBench(self.briefs(state.setup), self.model)

    def feedback(self, state: RunState) -> str:
        missing = [name for name, passed in self._qualities(state, state.best).items() if not passed]
        return (
            f"{self.path} is the brief that proposers read. {state.setup['diagnosis']}\n\n"
            f"Qualities that the brief lacks: {', '.join(missing) or 'none'}.\n\n"
            f"Make one procedural change of at most {MAX_LINES} lines against one of those weaknesses, and leave the "
            f"rules as they are. Your hypothesis must read {_FORM}."
        )

    def referee(self, state: RunState, experiment: Experiment) -> list[Draw] | Decision:
        assert experiment.commit
        weakness = next((name for name in state.setup["weaknesses"] if name in experiment.hypothesis.lower()), None)
        argued = weakness and re.search(r"harder to game(?:\W+\w+){4}", experiment.hypothesis, re.IGNORECASE)
        if not argued and experiment.proposer != "ablation":
            return Decision("invalid", f"its hypothesis must read {_FORM}, with a weakness from the diagnosis")
        before, after = (self._qualities(state, commit) for commit in (experiment.parent, experiment.commit))
        if lost := [name for name in before if before[name] and not after[name]]:
            return Decision("discard", f"the brief loses {', '.join(lost)}, which no replay outweighs")
        if not experiment.rounds:
            return draws(state.setup["benchmark"]["replay"], experiment.parent, experiment.commit)
        return _verdict(Replay.of(experiment.samples), sum(after.values()) - sum(before.values()), weakness)

    def confirmation(self, state: RunState) -> list[list[Draw]]:
        final = draws(state.setup["benchmark"]["heldout"], state.baseline, state.best)
        return [final] if final and state.best != state.baseline else []

    def conclude(self, state: RunState) -> Outcome:
        if state.best == state.baseline:
            return Outcome("unchanged", "no change to the brief was kept")
        replay = Replay.of([sample for samples in state.confirmation for sample in samples])
        if not replay.before:
            return Outcome("unconfirmed", "no held-out decision could be replayed")
        found = gain_interval(replay.differences)
        size = f"{len(replay.before)} held-out decisions"
        limits = ["the constitution is weakened", "the replay sample is missing or tiny"]
        return Outcome(
            "confirmed" if found.low > 0 else "unconfirmed",
            f"the new brief {'led' if found.low > 0 else 'was not shown to lead'} to better choices on {size}",
            *(found.mean, found.low, found.high, fmean(replay.before), fmean(replay.after)),
            notes=["The replay measures the choice between past ideas, and not the invention of new ones."],
            detail={"archive": {"do_not_apply_when": limits}},
        )

    def end(self, state: RunState) -> None:
        files.write_decision(self.site, state, self.briefs(state.setup))

    def _qualities(self, state: RunState, commit: str) -> dict[str, bool]:
        return qualities(self.briefs(state.setup).probe(commit)[1])

    def _check_study(self, baseline: str) -> None:
        if self.path not in self.site.repo.files(baseline) or not self.site.scope.editable(self.path):
            raise InputError(
                f"`measure.templates` needs {self.path}, committed and in `editable`. "
                "`keepgain archive improve` sets up such a study."
            )
        if self.site.study.checks:
            raise InputError("A study of the templates runs no commands, so it takes no [[checks]]. Remove them.")

    def _used(self) -> tuple[set[str], set[str]]:
        """The decisions that this study's earlier runs searched on, and those that they confirmed on."""
        states = [self.site.folder.open(run).state for run in self.site.folder.runs()]
        searched = {each["id"] for state in states for each in state.setup.get("benchmark", {}).get("replay", ())}
        return searched, {str(draw.case) for state in states for planned in state.plan or () for draw in planned}

    def _require_eligible(self, runs: list[PastRun], replay: list[Json]) -> None:
        needs = (
            (len(runs), self.table.min_runs, "finished runs"),
            (sum(bool(run.decided) for run in runs), self.table.min_runs // 2, "runs that decided an experiment"),
            (len(replay), FEWEST_REPLAYS, "decisions to replay, each a keep beside a dropped experiment"),
        )
        report = self.site.folder.path / "meta" / "ineligible.md"
        if not (lacks := [f"{needed} {what} (there are {have})" for have, needed, what in needs if have < needed]):
            return report.unlink(missing_ok=True)
        reason = f"Self-improvement is not eligible yet. It needs {'; '.join(lacks)}."
        write_bytes(report, f"{reason}\n".encode())
        raise InputError(f"{reason} Make more runs, or add other studies' folders to `measure.runs`.")


def _verdict(replay: Replay, qualities_gained: int, weakness: str | None) -> Decision:
    summary = replay.summary
    if summary["sample_size"] < FEWEST_REPLAYS:
        return Decision("noise", f"only {summary['sample_size']} replayed decisions got usable answers")
    lead = summary["positive"] - summary["negative"]
    worth_it = lead >= (0 if qualities_gained else CLEAR_LEAD)
    found = gain_interval(replay.differences)
    return Decision(
        "keep" if worth_it else "discard" if lead < 0 else "noise",
        f"{qualities_gained} more of the checklist; of {summary['sample_size']} replayed decisions, "
        f"{summary['positive']} went better and {summary['negative']} worse",
        *(fmean(replay.after), found.mean, found.low, found.high),
        detail={"weakness": weakness},
    )
