"""Measuring an agent skill against its frozen plan.

A sample of a case has a `transcript` and `checks` in its detail: by id, `result`, `evidence`, `basis` and `must_have`.
Each version also has an *audit*, the one sample without a case, with the findings of the checks that need no model.
"""

from keepgain.measures.skill.measure import SkillsMeasure

__all__ = ["SkillsMeasure"]
