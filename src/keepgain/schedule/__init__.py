"""Unattended runs on GitHub Actions or cron."""
