"""Self-improvement: a study whose target is keepgain's own brief."""

from keepgain.measures.meta.measure import TemplatesMeasure

__all__ = ["TemplatesMeasure"]
