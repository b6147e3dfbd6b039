"""A bounded recorder of facts about finished tasks."""
