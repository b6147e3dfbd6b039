"""The `[measure]` table of a skill study."""

from keepgain.study.base import Table


class SkillMeasure(Table):
    skill: str
