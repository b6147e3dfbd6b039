"""The host's side of a field trial: a few facts about the next 20 real tasks, for a person to judge."""
