"""Run a command again to resume it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.judges import (
    coverage,
    cutoffs,
    dialogues,
    grouping,
    issues,
    l1,
    l2,
    screened_chats,
    screening,
)
from benchmarks.judges.bench import Bench
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import LOCAL

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, help=__doc__)
Out = Annotated[Path, typer.Argument(help="A folder for the cached calls.")]
Data = Annotated[Path, typer.Argument(help="The data set's folder.")]
Each = Annotated[int, typer.Option(min=1, help="Cases for each kind of change.")]
Tuning = Annotated[bool, typer.Option("--tuning", help="Use the cases that are not reported.")]


@app.command("l1")
def planted_faults(
    out: Out, each: Each = 8, tuning: Tuning = False, model: str = LOCAL, api_base: str = ""
) -> None:
    """Score outputs with planted faults."""
    print(l1.report(Bench(out, model, api_base or None), each, tuning))


@app.command("l2")
def blame(
    out: Out, each: Each = 8, tuning: Tuning = False, model: str = LOCAL, api_base: str = ""
) -> None:
    """Diagnose wrong scores, bad rules and true faults."""
    print(l2.report(Bench(out, model, api_base or None), each, tuning))


@app.command("issues")
def planted_issues(
    out: Out, each: Each = 8, tuning: Tuning = False, model: str = LOCAL, api_base: str = ""
) -> None:
    """Group two weeks of planted faults into issues."""
    print(issues.report(Bench(out, model, api_base or None), each, tuning))


@app.command("grouping")
def reasons(out: Out, data: Data, model: str = LOCAL, api_base: str = "") -> None:
    """Group the failure reasons of AgentRx."""
    print(grouping.report(Bench(out, model, api_base or None), data))


@app.command("dialogues")
def calibration(out: Out, data: Data, model: str = LOCAL, api_base: str = "") -> None:
    """Calibrate a judge on LLM-Rubric's dialogues."""
    print(dialogues.report(Bench(out, model, api_base or None), data))


@app.command("screen")
def screen(data: Data, seeds: Annotated[int, typer.Option(min=1)] = 10) -> None:
    """Judge five weeks of Banking77 with the screen and without. Needs no language model."""
    print(screening.report(data, seeds))


@app.command("screen-chats")
def screen_chats(data: Data) -> None:
    """Rank tau-bench's airline conversations by their risk. Needs no language model."""
    print(screened_chats.report(data / "gpt-4o-airline.json"))


@app.command("cutoffs")
def mapped_votes(data: Data) -> None:
    """Fit cutoffs to recorded judges of HANNA. Needs no model."""
    print(cutoffs.report(data))


@app.command("coverage")
def corrected_quality(data: Data) -> None:
    """Draw reviews from HANNA, and count how often the interval is right. Needs no model."""
    print(coverage.report(data))


if __name__ == "__main__":
    try:
        app()
    except RsiError as error:
        sys.exit(f"Error: {error}")
