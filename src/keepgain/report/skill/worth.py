"""What the skill adds to a model that has none, in words."""

from keepgain.store.details import Worth, WorthComparison
from keepgain.store.records import Outcome
from keepgain.wording import plural

_VERSIONS = {"baseline": "the baseline", "best": "the best", "start": "the earlier run's best"}
_VERDICTS = {
    "helps": "{who} gets better outcomes than no skill",
    "harms": "{who} gets worse outcomes than no skill",
    "adds_nothing": "{who} adds nothing on these cases: the model does as well with no skill",
    "changes_rules_only": "the rules of {who} are followed, but the plan has no outcome check to show that this helps",
    "not_shown": "{who} is not shown to get better outcomes than no skill, nor to add nothing",
}


def of(outcome: Outcome | None) -> Worth | None:
    skill = outcome.detail.get("skill") if outcome else None
    return skill.get("worth") if skill else None


def verdict_text(worth: Worth) -> str:
    if not worth["comparisons"]:
        return "not measured: no answer without the skill got a grade, or the budget left no room for them"
    return _VERDICTS[worth["verdict"]].format(who=_VERSIONS[worth["version"]])


def brief(outcome: Outcome | None) -> str:
    """The verdict, with the figure that it rests on."""
    if not (worth := of(outcome)):
        return ""
    own = [each for each in worth["comparisons"] if each["version"] == worth["version"]]
    return verdict_text(worth) + "".join(f" ({each['checks']} checks {_gain(each)})" for each in own[:1])


def lines(outcome: Outcome | None) -> list[str]:
    if not (worth := of(outcome)):
        return []
    found = [verdict_text(worth), *map(_comparison, sorted(worth["comparisons"], key=lambda each: each["checks"]))]
    if any(each["checks"] == "rule" and each["gain"] > 0 for each in worth["comparisons"]):
        found.append("A model cannot know rules that it was never shown, so rule checks favour the skill.")
    if worth["version"] == "start":
        found.append("An earlier search may have chosen that version on these cases, which flatters it.")
    if worth["missing"] and worth["comparisons"]:
        found.append(f"{plural(worth['missing'], 'case')} got no grade without the skill, and counted for neither.")
    return found


def _comparison(each: WorthComparison) -> str:
    rates = f"{each['version']} {each['with_skill']:.0%}, no skill {each['without']:.0%}"
    return f"{each['checks']} checks, {plural(each['cases'], 'case')}: {rates} ({_gain(each)})"


def _gain(each: WorthComparison) -> str:
    return f"{each['gain'] * 100:+z.0f} points, 95% interval {each['low'] * 100:+z.0f} to {each['high'] * 100:+z.0f}"
