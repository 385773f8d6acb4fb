"""The light install's size, and its import time as a share of the full package's."""

import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

ROOT = Path(__file__).parents[1]
NAMES = "from rsi_pipeline import part, record, replay, tool, watch, watch_page"
EVERYTHING = (
    "from rsi_pipeline import *; "
    "import rsi_pipeline.sdk.failures.delivery, rsi_pipeline.sdk.replaying"
)


def seconds(python: str | Path, code: str, folder: Path) -> float:
    """Of CPU time, in a new process. `folder` comes first on its path."""
    timed = f"from time import process_time as now; start = now(); {code}; print(now() - start)"
    hidden = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return float(subprocess.check_output([python, "-c", timed], cwd=folder, env=environment))


def megabytes(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


def main(
    runs: Annotated[int, typer.Option(min=1)] = 9,
    against: Annotated[Path | None, typer.Option(help="Another checkout to time.")] = None,
) -> None:
    """Install ./sdk with pip into a new environment, and time each import in turn."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = folder / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        empty = megabytes(folder)
        pip = [sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet"]
        subprocess.run([*pip, "-c", ROOT / "constraints.txt", ROOT / "sdk"], check=True)
        print(f"The light install adds {megabytes(folder) - empty:.1f} MB.\n")
        imports: dict[str, tuple[str | Path, str, Path]] = {
            "The light install": (python, NAMES, folder),
            "The full API, with nothing deferred": (sys.executable, EVERYTHING, ROOT),
            "The loop": (sys.executable, "import rsi_pipeline.loop.round", ROOT),
        }
        if against:
            imports[f"`import rsi_pipeline` in {against}"] = (sys.executable, NAMES, against)
        # The first round writes the bytecode.
        _, *rounds = ([seconds(*each) for each in imports.values()] for _ in range(runs + 1))
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    print("| Import | Milliseconds | The light install's share |\n|---|--:|--:|")
    for name, median in zip(imports, medians, strict=True):
        print(f"| {name} | {median * 1000:.0f} | {medians[0] / median:.1%} |")


if __name__ == "__main__":
    typer.run(main)
