"""The measure that a study asks for."""

from importlib import import_module

from keepgain.measures.base import Measure
from keepgain.study.schema import measure_kind
from keepgain.workspace.site import Site

_KINDS = {
    "command": ("command", "CommandScore"),
    "cases": ("cases", "CasesMeasure"),
    "skill": ("skill", "SkillsMeasure"),
    "templates": ("meta", "TemplatesMeasure"),
    "kit": ("kit", "KitScreen"),
}


def make_measure(site: Site) -> Measure:
    """Also tells the site's scope which files the measure keeps to itself."""
    module, name = _KINDS[measure_kind(site.study.measure)]
    measure: Measure = getattr(import_module(f"keepgain.measures.{module}"), name)(site)
    site.scope.private += measure.private_files()
    return measure
