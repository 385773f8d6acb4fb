"""Where state lives on this machine. It holds users' text, so it is its owner's alone."""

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
    """Of a folder that holds other things too, only what is ours. A shared one is left as it is."""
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
