"""Chooses a study's measure. All but a command's are presets of the one measure of cases."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `status` passes through here for a kit, and must import nothing slow
    from keepgain.measures.base import Measure
    from keepgain.workspace.site import Site

_MEASURES = {
    "command": "keepgain.measures.command.measure:CommandMeasure",
    "cases": "keepgain.presets.prompt:PromptPreset",
    "cheaper": "keepgain.presets.cheaper.preset:CheaperPreset",
    "skill": "keepgain.presets.skill.preset:SkillPreset",
    "templates": "keepgain.presets.templates.preset:TemplatesPreset",
    "kit": "keepgain.presets.kit.preset:KitPreset",
}


def make_measure(site: "Site") -> "Measure":
    """Make the measure, and tell the site's scope which files it keeps to itself."""
    module, name = _MEASURES[site.study.measure.preset()].split(":")
    measure: Measure = getattr(import_module(module), name)(site)
    site.scope.private += measure.private_files()
    return measure
