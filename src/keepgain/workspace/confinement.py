"""Builds a study's sandbox: what its candidates and proposers are shown, and what is kept from them."""

from typing import TYPE_CHECKING

from keepgain.workspace.sandbox import Sandbox

if TYPE_CHECKING:
    from keepgain.workspace.site import Site


def sandbox_for(site: "Site") -> Sandbox:
    keys = [name for table in site.study.models.values() if (name := getattr(table, "api_key_env", None))]
    sandbox = Sandbox(site.study.sandbox, site.base, site.scratch, site.study.env, keys)
    sandbox.private = [site.repo.common_dir, *(site.base / path for path in site.scope.private)]
    sandbox.hidden = [site.base / path for path in site.topmost_hidden()]
    sandbox.for_candidates = [] if site.private_files else [site.repo.common_dir / "objects"]
    return sandbox
