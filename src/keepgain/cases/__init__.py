"""Case files, splits, exposure and graders."""
