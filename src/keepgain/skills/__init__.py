"""Agent Skills: SKILL.md and its checks."""
