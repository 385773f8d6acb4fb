"""Runs git, ignoring any repository that the environment names."""

import os
import subprocess
from pathlib import Path

from rsi_pipeline._util.errors import RsiError

IDENTITY = ("-c", "user.name=rsi-pipeline", "-c", "user.email=rsi-pipeline@localhost")
# Set inside a git hook, these would point our commands at the user's own repository.
INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(
    folder: Path,
    *arguments: str,
    stdin: str = "",
    check: bool = True,
    secret: str = "",
    errors: str = "strict",
) -> str | None:
    """The output, decoded as `errors` says. A failure raises, or gives None without `check`."""
    environment = {name: value for name, value in os.environ.items() if name not in INHERITED}
    if secret:  # an HTTP header, kept off the command line and out of any file
        n = int(environment.get("GIT_CONFIG_COUNT", 0))
        environment |= {f"GIT_CONFIG_KEY_{n}": "http.extraHeader", f"GIT_CONFIG_VALUE_{n}": secret}
        environment["GIT_CONFIG_COUNT"] = str(n + 1)
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *IDENTITY, *arguments],
            input=stdin.encode(),
            capture_output=True,
            env=environment | {"GIT_TERMINAL_PROMPT": "0"},
            timeout=600,
        )
        if done.returncode == 0:
            return done.stdout.decode(errors=errors)
        cause = done.stderr.decode(errors="replace")[:400]
    except (OSError, subprocess.TimeoutExpired, UnicodeError) as error:
        cause = str(error)
    if check:
        raise RsiError(f"git {arguments[0]} failed: {cause} Check `repository` in agent.yaml.")
    return None


def path_in_checkout(file: Path) -> str | None:
    prefix = git(file.parent, "rev-parse", "--show-prefix", check=False)
    return None if prefix is None else prefix.strip() + file.name


def repository_around(place: Path) -> str:
    """The git directory of the repository that contains `place`, or else `place` itself."""
    found = git(place, "rev-parse", "--path-format=absolute", "--git-common-dir", check=False)
    return found.strip() if found else str(place.resolve())
