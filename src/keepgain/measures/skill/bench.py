"""Taking a skill's samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property

from keepgain.errors import OverBudget
from keepgain.measures.base import Job
from keepgain.measures.cases.layout import MUST_HAVE_ANSWERS
from keepgain.measures.command_bench import Copies
from keepgain.measures.skill.auditing import Auditor
from keepgain.measures.skill.performing import ByAgent, ByModel, Task, performer
from keepgain.measures.skill.results import JUDGED_AGAIN, Frozen, case_score
from keepgain.measures.skill.subject import Subject
from keepgain.models import connect
from keepgain.skills.judge import Grade, Hearing, gives_orders, judge
from keepgain.skills.plan import CodeTest, Scenario, Trigger
from keepgain.skills.scan import redact
from keepgain.store.files import Json, sha256
from keepgain.store.records import WRITTEN_OFF, Draw, Sample, Unscored
from keepgain.store.state import RunState
from keepgain.study.templating import clip


class SkillBench:
    log = ""

    def __init__(self, subject: Subject, state: RunState, slot: Mapping[str, str]) -> None:
        self._subject, self._frozen, self._copies = subject, Frozen.of(state), Copies(subject.site, slot)
        self._auditor = Auditor(subject, state, slot)
        self._unscored: list[Unscored] = []

    def vet(self, commit: str, *, keeping: bool) -> None:
        self._copies.check(commit, keeping=keeping)

    def take(self, job: Job) -> list[Sample | Unscored]:
        items = self._subject.items
        self._unscored = []
        taken = self._graded(
            job, [draw for draw in job.draws if isinstance(items.get(draw.case or ""), Scenario | Trigger)]
        )
        if job.stage == "confirm" and not self._frozen.strict:
            self._repeat_regressions(job, taken)
        for draw in job.draws:
            if draw.case is None:
                taken[draw] = self._audit(draw)
            elif isinstance(test := items[draw.case], CodeTest):
                taken[draw] = self._test(draw, test)
        return [*(taken[draw] for draw in job.draws if draw in taken), *self._unscored]

    def close(self) -> None:
        self._copies.close()

    @cached_property
    def _performer(self) -> ByModel | ByAgent:
        return performer(self._subject)

    def _audit(self, draw: Draw) -> Sample:
        skill, plan = self._subject.at(draw.commit), self._subject.plan
        ungraded = Counter(each.reason for each in self._unscored)
        detail = self._auditor.audit(skill) | {"ungraded": dict(ungraded.most_common(3))}
        detail["digests"] = self._performer.digests(skill) if plan.cases or plan.triggers else {}
        detail["behaviour"] = skill.behaviour
        return Sample(draw.side, draw.commit, float(not detail["findings"]), detail=detail)

    def _test(self, draw: Draw, test: CodeTest) -> Sample:
        seen = self._auditor.test(self._subject.at(draw.commit), test, first=draw.repeat == 0)
        faults = seen.pop("faults")
        grade = Grade(not faults, "; ".join(faults), "exact")
        return _sample(draw, "", {"test": (grade, test.must_pass)}, seen)

    def _task(self, job: Job, draw: Draw) -> Task:
        """A key names the text that is tested, not the commit. The search, the fresh look at a winner and the
        confirmation share no answer, while a resume, or a patch to another part, pays for none twice."""
        skill, item = self._subject.at(draw.commit), self._subject.items[draw.case or ""]
        assert not isinstance(item, CodeTest)
        digest = self._performer.digests(skill)[self._frozen.part(item.id)]
        purpose = "confirm" if job.stage == "confirm" else draw.side
        return Task(f"{purpose}/{digest}/{sha256(item.id)[:16]}/{max(draw.repeat, 0)}", job.stage, skill, item)

    def _graded(self, job: Job, draws: Sequence[Draw]) -> dict[Draw, Sample]:
        if not draws:
            return {}
        tasks = [self._task(job, draw) for draw in draws]
        taken, heard = {}, []
        for draw, task, done in zip(draws, tasks, self._performer.perform(tasks), strict=True):
            item = task.item
            if done.transcript is None:
                self._unscored.append(
                    Unscored.of(draw, done.cause, f"no usable answer came ({clip(done.reason, 120)})")
                )
            elif isinstance(item, Trigger):
                said = f"the skill was {'' if done.loaded else 'not '}loaded"
                grade = Grade(done.loaded == item.should_trigger, said, "exact")
                check = "loads_when_needed" if item.should_trigger else "stays_out_otherwise"
                taken[draw] = _sample(draw, said, {check: (grade, False)}, {"receipt": done.receipt})
            else:
                key, checks = task.key + "/again" * (draw.repeat == JUDGED_AGAIN), self._subject.plan.checks_of(item)
                hearing = Hearing(key, item.id, item.prompt, item.expected_output, done.transcript, checks)
                heard.append((draw, hearing, done.receipt))
        table = self._subject.table
        model = connect(self._subject.site, table.judge or table.model or "", "judge") if heard else None
        for (draw, hearing, receipt), grades in zip(
            heard, judge(model, [h for _, h, _ in heard], job.stage), strict=True
        ):
            if any(grade.result is None for grade in grades.values()):
                self._unscored.append(_without_verdict(draw, grades))
                continue
            more = {"receipt": receipt, "orders": any(map(gives_orders, hearing.transcript.split("\n")))}
            graded = {check.id: (grades[check.id], check.must_have) for check in hearing.checks}
            taken[draw] = _sample(draw, hearing.transcript, graded, more)
        return taken

    def _repeat_regressions(self, job: Job, taken: dict[Draw, Sample]) -> None:
        """Among many Must-Haves some flip by chance. These answers tell which did; they never enter the gain."""
        passed = {draw.case: _must_haves(sample, True) for draw, sample in taken.items() if draw.side == "best"}
        doubtful = [draw for draw in taken if _must_haves(taken[draw], False) & passed.get(draw.case, set())]
        repeats = {draw: [replace(draw, repeat=n) for n in range(1, MUST_HAVE_ANSWERS)] for draw in doubtful}
        try:
            again = self._graded(job, [repeat for draws in repeats.values() for repeat in draws])
        except OverBudget:
            return  # The regressions stand.
        for draw, draws in repeats.items():
            held = set[str]().union(*(_must_haves(again[repeat], True) for repeat in draws if repeat in again))
            taken[draw].detail["held_when_repeated"] = sorted(held)


def _without_verdict(draw: Draw, grades: Mapping[str, Grade]) -> Unscored:
    if any(grade.basis == "lost" for grade in grades.values()):
        return Unscored.of(draw, WRITTEN_OFF, "the call to the judge was written off")
    return Unscored.of(draw, "no_verdict", "the judge gave no readable verdict, even to plain questions")


def _must_haves(sample: Sample, result: bool) -> set[str]:
    return {name for name, check in sample.detail["checks"].items() if check["must_have"] and check["result"] == result}


def _sample(draw: Draw, transcript: str, grades: dict[str, tuple[Grade, bool]], more: Json) -> Sample:
    checks = {
        name: asdict(grade) | {"evidence": redact(grade.evidence), "must_have": must_have}
        for name, (grade, must_have) in grades.items()
    }
    failed = [name for name, check in checks.items() if not check["result"]]
    detail = {
        "answer": f"fails {', '.join(failed)}" if failed else "passes",
        "transcript": redact(clip(transcript, 2_000, head=0.5)),
        "checks": checks,
    }
    value = case_score(len(checks) - len(failed), len(checks))
    return Sample(draw.side, draw.commit, value, case=draw.case, repeat=draw.repeat, detail=detail | more)
