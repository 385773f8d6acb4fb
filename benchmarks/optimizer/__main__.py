"""Compares the first prompt, stock GEPA and this pipeline. Run it again to resume."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.optimizer import report
from benchmarks.optimizer.arms import Outcome, Run
from benchmarks.optimizer.tasks import Labelled, Members, Routing, Task
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import in_order, say
from rsi_pipeline._util.text import digest
from rsi_pipeline.config import LOCAL
from rsi_pipeline.models import local


def main(
    out: Annotated[Path, typer.Argument(help="A folder for the results and the cached calls.")],
    banking77: Annotated[
        Path | None, typer.Option(help="Run support_routing: holds train.csv and test.csv.")
    ] = None,
    members: Annotated[bool, typer.Option("--members", help="Run user_understanding.")] = False,
    csv: Annotated[Path | None, typer.Option(help="Run your own labelled file.")] = None,
    text_column: str = "text",
    label_column: str = "label",
    prompt: Annotated[
        Path | None, typer.Option(help="The first prompt for --csv. It may hold {text}.")
    ] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Default: 0, 1 and 2.")] = None,
    tokens: Annotated[int, typer.Option(min=1, help="Each arm's budget.")] = 200_000,
    rivals: Annotated[bool, typer.Option(help="Also run stock GEPA and the control.")] = True,
    model: str = LOCAL,
    api_base: str | None = None,
    concurrency: Annotated[int, typer.Option(min=1)] = 32,
) -> None:
    """Print each arm's test score, tokens and prompt length, and plot gain against tokens."""
    tasks: list[Task] = [Routing(banking77)] if banking77 else []
    tasks += [Members()] if members else []
    tasks += [Labelled(csv, text_column, label_column, prompt)] if csv else []
    if not tasks:
        raise RsiError("Choose a task: --banking77 FOLDER, --members or --csv FILE.")
    seeds = list(dict.fromkeys(seed or [0, 1, 2]))
    folders = {(t, s): _folder(out, t, s, [model, tokens, rivals]) for t in tasks for s in seeds}

    with ExitStack() as servers:
        waiting = [job for job, folder in folders.items() if not (folder / "outcome.json").exists()]
        if waiting and model == LOCAL and not api_base:
            api_base = servers.enter_context(local.serve())

        def measure(job: tuple[Task, int]) -> None:
            run = Run(*job, folders[job], tokens, model, api_base, concurrency)
            try:
                outcome = run.measure(rivals)
            except Exception as error:  # said now, since the others may go on for hours
                say(f"{job[0].name}, seed {job[1]} has stopped; run it again to go on. {error}")
                raise
            (folders[job] / "outcome.json").write_text(outcome.model_dump_json(indent=1), "utf-8")

        # Side by side, because stock GEPA makes one call at a time and would leave the model idle.
        in_order(measure, waiting, "Benchmark", len(seeds))

    found = [
        Outcome.model_validate_json((f / "outcome.json").read_bytes()) for f in folders.values()
    ]
    (out / "results.md").write_text(page := report.page(found), "utf-8")
    report.plot(found, out / "gain.png")
    print(f"{page}\nThe prompts are in {out}/*/outcome.json, and the plot is {out}/gain.png.")


def _folder(out: Path, task: Task, seed: int, settings: list[object]) -> Path:
    """Named after all that went in, so that changed data or settings never meet old results."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = task.write(Path(scratch), seed)
        files = [file.read_text("utf-8") for file in sorted(Path(scratch).iterdir())]
    return out / f"{task.name}-{seed}-{digest(rows, files, settings, length=6)}"


if __name__ == "__main__":
    try:
        typer.run(main)
    except (RsiError, OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
