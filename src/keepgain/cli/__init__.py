"""Arguments in, text out. Heavy imports stay inside the commands, so that `--help` and `status` are quick."""
