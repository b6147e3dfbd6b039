"""The commits that reach the owner: one for each keep, on their own branch or on new ones for pull requests."""

from collections.abc import Callable, Mapping, Sequence

from keepgain.engine.replaying import fault_of, replay
from keepgain.errors import Blocked, InputError
from keepgain.store.keeps import Keep
from keepgain.store.state import RunState
from keepgain.workspace import signing
from keepgain.workspace.git import GitError, Repo
from keepgain.workspace.site import Site

Message = Callable[[Sequence[Keep]], str]
"""The message of a commit that holds these keeps."""


def make_commits(site: Site, keeps: Sequence[Keep], head: str, tree: str, message: Message) -> str:
    """Commit the keeps on `head`, ending in exactly `tree`, and give the last commit. They are signed if git asks.

    Where single keeps do not add up to `tree`, as after some ablations, they become one commit.
    """
    repo, done, tip = site.repo, replay(site, keeps, head), head
    if repo.tree(done.tip) == tree:
        for keep in done.keeps:
            tip = repo.commit(repo.tree(keep.commit), message([keep]), tip)
    else:
        tip = repo.commit(tree, message(keeps), head)
    if not signing.wants_signatures(repo):
        return tip
    try:
        return signing.sign(repo, tip, known=[head])
    except GitError as error:
        raise Blocked(
            f"Nothing was promoted: `commit.gpgsign` is set, and signing failed. Mend this, and promote again: {error}"
        ) from None


def independent_groups(site: Site, state: RunState, head: str) -> list[list[Keep]]:
    """The run's keeps in groups that share no file, and that each work on `head` without the others."""
    keeps = state.keeps_in_best
    groups: list[tuple[list[Keep], set[str]]] = []
    for keep in keeps:
        paths = {change.path for change in site.repo.changes(keep.parent, keep.commit)}
        sharing = [group for group in groups if group[1] & paths]
        groups = [group for group in groups if group not in sharing]
        members = [each for group in sharing for each in group[0]]
        groups.append(([*members, keep], paths.union(*(group[1] for group in sharing))))

    def in_order(members: list[Keep]) -> list[Keep]:
        return sorted(members, key=keeps.index)

    def works(members: list[Keep]) -> bool:
        done = replay(site, in_order(members), head)
        return len(members) == len(keeps) or not (done.left_out or fault_of(site, state, done.tip))

    found: list[list[Keep]] = []
    for members in sorted((in_order(group[0]) for group in groups), key=lambda members: keeps.index(members[0])):
        if works(members):
            found.append(members)
        elif needed := next((earlier for earlier in found if works(earlier + members)), None):
            needed[:] = in_order(needed + members)
        else:
            return [keeps]
    return found


def require_new_branch(repo: Repo, name: str) -> None:
    if repo.own:
        raise InputError("This folder is no git repository, so it has no branches. Leave out --branch.")
    valid = repo.text("check-ref-format", "--normalize", f"refs/heads/{name}", check=False) == f"refs/heads/{name}"
    if not valid or name.startswith("-") or name == "HEAD":
        raise InputError(f"git does not take {name!r} as a branch name. Choose another.")
    for other in repo.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split():
        if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise InputError(f"The branch {other} exists, and keepgain moves none of yours. Choose another name.")


def create_branches(repo: Repo, tips: Mapping[str, str]) -> None:
    """Make them all, or none."""
    for name in tips:
        require_new_branch(repo, name)
    orders = "".join(f"create refs/heads/{name} {tip}\n" for name, tip in tips.items())
    repo.git("update-ref", "-m", "keepgain promote", "--stdin", data=orders.encode(), env=repo.identity)
