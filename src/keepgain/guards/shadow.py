"""A candidate may add no file that would be loaded in the place of a frozen one."""

from pathlib import Path

from keepgain.guards.base import Candidate, Guard
from keepgain.workspace.confinement import candidate_commands
from keepgain.workspace.git import ABSENT
from keepgain.workspace.site import Site


def shadow_guard(site: Site) -> Guard:
    def guard(candidate: Candidate) -> str | None:
        added = [change.path for change in candidate.changes if change.old_mode == ABSENT]
        for path in added if candidate_commands(site.study) else ():
            name = site.repo.in_tree(path)
            # Any other folder does nothing until it has an __init__.
            folders = [f"{above}/" for above in Path(name).parents if "." in above.name or above.name == "node_modules"]
            if what := next(filter(None, map(site.frozen.shadowed_by, [name, *folders])), None):
                what = "a frozen file or an installed module" if site.study.hidden else what
                return f"it adds {path}, which would shadow {what}; give it another name"
        return None

    return guard
