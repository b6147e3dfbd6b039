"""Unattended runs from GitHub Actions or cron, whose state travels in the repository."""
