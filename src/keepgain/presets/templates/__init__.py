"""Self-improvement: a study whose target is keepgain's own brief."""
