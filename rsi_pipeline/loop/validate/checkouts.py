"""Checks out both sides of a change in a temporary folder. The user's repository is only read."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline.config import load_config
from rsi_pipeline.config.agent import Agent, Checkout
from rsi_pipeline.config.settings import load_yaml
from rsi_pipeline.golden.current import SETS
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.ingest.readers.files import find_files
from rsi_pipeline.runners.code import SOURCE

LARGEST_COPIED = 10_000_000  # bytes. A larger file that git does not track is linked
CACHES = re.compile(r"__pycache__|\.git|\.tox|\.\w+_cache")


@dataclass(frozen=True)
class Branch:
    """A change in git, with each side on disk."""

    before: Checkout
    after: Checkout
    files: list[str]  # from the repository's root
    patch: str
    data: list[str]  # the trace files that it edits, which are not among `files`


@contextmanager
def checked_out(
    agent: Agent, repository: Path, base: str, change: str, variables: list[str] | None = None
) -> Iterator[Branch]:
    """`base` and `change` are commits. With `variables`, the change is a stranger's.

    Its code then sees only those of the environment, and no untracked file but the libraries.
    """
    top, place = work_tree_of(agent), _place_of(agent)
    with TemporaryDirectory(prefix="rsi-", ignore_cleanup_errors=True) as scratch:
        roots = [Path(scratch, side, top.name or "root").resolve() for side in ("old", "new")]
        for root, commit in zip(roots, (base, change), strict=True):
            git(Path(), "clone", "--quiet", "--shared", "--no-checkout", str(repository), str(root))
            git(root, "checkout", "--quiet", "--detach", commit)
        _catch_up(roots[1], base)
        data = {name for root in (top, *roots) for name in data_in(agent, root)}
        for root in roots if variables is None else ():  # either side may keep them elsewhere
            with suppress(RsiError):
                config = load_config(root / place)
                data.update(data_in(replace(agent, config=config), root))
        diff = "diff", "--no-ext-diff", "--no-textconv", "--no-renames", "--no-color", base, "HEAD"
        listed = git(roots[1], *diff, "--name-only", "-z", errors="replace") or ""
        files = [name for name in listed.split("\0") if name and name not in data]
        edited_data = sorted(set(listed.split("\0")) & data)
        spared = (f":(exclude,literal){name}" for name in edited_data)
        patch = git(roots[1], *diff, "--", ".", *spared, errors="replace") or ""
        sides, apart_from = [], data | _forgotten(agent, top)
        for root, commit in zip(roots, (base, change), strict=True):
            for name in data:
                if (root / name).parent.resolve().is_relative_to(root):
                    (root / name).unlink(missing_ok=True)
            _furnish(root, top, apart_from, only_libraries=variables is not None)
            tree = (git(root, "rev-parse", "HEAD^{tree}") or "").strip()
            sides.append(
                Checkout(root, root / place, top, commit, tree, _path(root, top), variables)
            )
        yield Branch(sides[0], sides[1], files, patch, edited_data)


def in_checkout(agent: Agent, checkout: Checkout) -> Agent:
    """Without its repository, so that its prompt is the one that is checked out."""
    config = agent.config.model_copy(update={"repository": None})
    return replace(agent, config=config, checkout=checkout)


def work_tree_of(agent: Agent) -> Path:
    found = git(agent.folder, "rev-parse", "--show-toplevel", check=False)
    return Path(found.strip()).resolve() if found else agent.folder


def data_in(agent: Agent, root: Path) -> list[str]:
    """The files of a checkout that hold traces or cases, and so the answers to the test."""
    config, folder = agent.config, root / _place_of(agent)
    found = find_files(folder, [*config.traces, *filter(None, [config.inputs])])
    if config.golden:
        originals = load_yaml(agent.folder / config.golden, Golden).originals
        for place in (folder / SETS, (folder / config.golden).parent / originals):
            found += filter(Path.is_file, place.rglob("*"))
    places = (file.parent.resolve() / file.name for file in found)
    return [place.relative_to(root).as_posix() for place in places if place.is_relative_to(root)]


def _place_of(agent: Agent) -> Path:
    """The agent's folder in the repository. Outside a checkout, `repository.path` tells."""
    top, repository = work_tree_of(agent), agent.config.repository
    if (top / ".git").exists() or not (repository and repository.path):
        return agent.folder.relative_to(top)
    prompt = next(iter(agent.config.prompts.values())).file
    return Path(repository.path.removesuffix(prompt) if repository.path.endswith(prompt) else "")


def _catch_up(root: Path, base: str) -> None:
    """Merges the base in, or its newer commits would count as undone by the change."""
    if git(root, "merge-base", "--is-ancestor", "HEAD", base, check=False) is not None:
        return  # an older commit is tested as it is
    merge = "merge", "--quiet", "--no-edit", "--no-verify", "--no-gpg-sign", "--ff", base
    if git(root, *merge, check=False) is None:
        raise RsiError("The change conflicts with the base branch. Merge or rebase it first.")


def _forgotten(agent: Agent, top: Path) -> set[str]:
    """Code that nobody has added to git, which a merge would lack.

    Until agent.yaml is committed, the runner and the graders beside it need not be.
    """
    if not git(agent.folder, "ls-files", "agent.yaml", check=False):
        return set()
    listed = git(top, "ls-files", "--others", "--exclude-standard", "-z", check=False) or ""
    return set(filter(SOURCE.search, listed.split("\0")))


def _furnish(root: Path, top: Path, apart_from: Collection[str], *, only_libraries: bool) -> None:
    """Adds what git does not track, such as .env and node_modules."""

    def lend(name: Path) -> None:
        source, target = top / name, root / name
        is_store = (source / "locks").is_dir() and (source / ".gitignore").is_file()
        if CACHES.fullmatch(name.name) or is_store or name.as_posix() in apart_from:
            return
        is_library = name.name == "node_modules" or (source / "pyvenv.cfg").exists()
        if source.is_dir() and not (is_library or source.is_symlink()):
            for inner in source.iterdir():
                lend(name / inner.name)
        elif (is_library or not only_libraries) and _is_free(target, root):
            target.parent.mkdir(parents=True, exist_ok=True)
            is_small = source.is_file() and source.stat().st_size <= LARGEST_COPIED
            shutil.copy2(source, target) if is_small else target.symlink_to(source)

    untracked = git(top, "ls-files", "--others", "--directory", "-z", check=False) or ""
    for name in filter(None, untracked.split("\0")):
        lend(Path(name))


def _is_free(target: Path, root: Path) -> bool:
    """A link that the change committed must not lead a write out of the checkout."""
    return not os.path.lexists(target) and target.resolve().is_relative_to(root)


def _path(root: Path, top: Path) -> str:
    """A PYTHONPATH on which the checkout comes before a package installed from the work tree."""
    own = (Path(entry).resolve() for entry in sys.path if "-packages" not in entry)
    moved = [root / entry.relative_to(top) for entry in own if entry.is_relative_to(top)]
    entries = [*map(str, [*moved, root, root / "src"]), os.environ.get("PYTHONPATH", "")]
    return os.pathsep.join(filter(None, dict.fromkeys(entries)))
