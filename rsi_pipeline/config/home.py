"""The folder where state is kept. It holds users' text, so only its owner may read it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

FOLDERS = {"dagster", "dagster-postgres", "failures", "locks", "proposals", "repositories"}


def rsi_home() -> Path:
    home = Path(os.environ.get("RSI_HOME") or ".rsi").expanduser().resolve()
    if not home.exists():
        home.mkdir(0o700, parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
        make_private(home)
    elif home.stat().st_mode & 0o077:
        make_private(home)
    return home


def make_private(home: Path) -> None:
    """Makes our files private, and the folder too if it has no others. Skips a shared folder."""
    with suppress(OSError):  # another user's, or on a disk without modes
        if _is_shared(home.stat()):
            return
        entries = list(home.iterdir())
        ours = [e for e in entries if e.name in FOLDERS or e.name.startswith("rsi.db")]
        if len(ours) + (home / ".gitignore" in entries) == len(entries):
            ours = [home, *entries]
        for path in ours:
            path.chmod(path.stat().st_mode & 0o700)


def _is_shared(folder: os.stat_result) -> bool:
    """Someone gave it to a group, or let everyone write to it."""
    is_groups = folder.st_mode & stat.S_IRGRP and (
        folder.st_mode & stat.S_ISGID or folder.st_gid != os.getegid()
    )
    is_everyones = folder.st_mode & stat.S_IWOTH and not folder.st_mode & stat.S_ISVTX
    return bool(is_groups or is_everyones)
