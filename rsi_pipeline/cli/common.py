"""The options and the output that commands share."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from more_itertools import map_reduce
from pydantic_core import to_jsonable_python

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.config.settings import UTF_8, FieldName, known_encoding
from rsi_pipeline.core.records import BadRow, Cost, Round, Trial

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder with an agent.yaml.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Model = Annotated[
    str | None,
    typer.Option(envvar="RSI_MODEL", help="The model for every role: a litellm name, or `local`."),
]
ApiBase = Annotated[
    str | None,
    typer.Option(envvar="RSI_API_BASE", help="An OpenAI-compatible endpoint, for every role."),
]
Seed = Annotated[int, typer.Option(help="Seeds the example's data.")]
Fields = Annotated[
    list[str] | None,
    typer.Option("--field", metavar="NAME=PATH", help="Map a field of rows in no known format."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The files' encoding, if it is not UTF-8.")
]
MOST_BAD_ROWS = 20
TOP_ISSUES = 10
MOST_FAILURES = 20


def fields_of(given: list[str] | None) -> dict[str, str]:
    fields = {name: path for name, _, path in (each.partition("=") for each in given or [])}
    for name, path in fields.items():
        if name not in get_args(FieldName) or not path:
            names = ", ".join(get_args(FieldName))
            raise RsiError(f"--field {name} is not NAME=PATH. The names are {names}.")
    return fields


def encoding_of(given: str | None) -> str:
    try:
        return known_encoding(given or UTF_8)
    except ValueError as error:
        raise RsiError(f"--encoding: {error}.") from None


def pass_to_jobs(model: str | None, api_base: str | None) -> None:
    """Through the environment, since Dagster stores a run's tags and config."""
    chosen = {"RSI_MODEL": model, "RSI_API_BASE": api_base}
    os.environ.update({name: value for name, value in chosen.items() if value})


def print_json(document: Any) -> None:
    print(json.dumps(to_jsonable_python(document, inf_nan_mode="null"), indent=2))


def print_json_list(items: Iterable[Any]) -> None:
    """An item a line, so that a long list is never held whole."""
    print("[", end="")
    for number, item in enumerate(items):
        print(
            "," * bool(number),
            json.dumps(to_jsonable_python(item, inf_nan_mode="null")),
            sep="\n",
            end="",
        )
    print("\n]")


def print_page(template: str, **values: Any) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    from rsi_pipeline.core import markdown

    # No colours of our own: they would not suit every terminal's background.
    page = Markdown(markdown.render(template, **values), code_theme="ansi_dark")
    Console(width=None if sys.stdout.isatty() else 100).print(page)


def outcome(round_: Round | None, trial: Trial | None) -> dict[str, Any]:
    parts = ("candidate", "verdict", "proposal")
    found = {"round": round_} | {part: getattr(trial, part, None) for part in parts}
    checks = [getattr(each, "fidelity", None) for each in (found["verdict"], round_)]
    known = [check for check in checks if check]
    return found | {"fidelity": next((c for c in known if c.subjects), next(iter(known), None))}


def print_ending(trial: Trial | None, cost: Cost) -> None:
    if trial and trial.proposal and trial.proposal.state == "open":
        if trial.proposal.branch:
            print(f"Branch: {trial.proposal.branch}")
        print(f"Read it at {trial.proposal.location}")
    print(f"\nThis run: {cost}.")


def say_why_set_aside(bad_rows: list[BadRow]) -> None:
    """Causes that differ only in a number, a quoted value or a trace's id count as one."""
    causes = (re.sub(r"^(?:.*, )?trace \S+: ", "", row.cause) for row in bad_rows)
    alike = map_reduce(causes, lambda cause: re.sub(r"\d+|'[^']*'", "", cause)[:50])
    if bad_rows:
        say(f"{count(len(bad_rows), 'row')} set aside, by cause:")
    for each in sorted(alike.values(), key=len, reverse=True)[:MOST_BAD_ROWS]:
        say(f"{len(each):>7,}  {one_line(each[0], 160)}")


def warn(notes: list[str], bad_rows: list[BadRow], most: int | None = MOST_BAD_ROWS) -> None:
    for row in bad_rows[:most]:
        say(f"Set aside: {one_line(str(row), 1000)}")
    if most and len(bad_rows) > most:
        say(f"And {len(bad_rows) - most:,} more rows; `rsi inspect FILE` lists them all.")
    for note in notes:
        say(f"Warning: {note}")
