"""What commands print: results on stdout, and warnings on stderr."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from more_itertools import map_reduce
from pydantic_core import to_jsonable_python

from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.core.records import BadRow, Cost, Round, Trial

MOST_BAD_ROWS = 20
TOP_ISSUES = 10
MOST_FAILURES = 20


def show(document: Any, as_json: bool, template: str, end: str = "", **values: Any) -> None:
    """Prints the document as JSON, or else the template filled with `values`, and then `end`."""
    if as_json:
        return print_json(document)
    from rich.console import Console
    from rich.markdown import Markdown

    from rsi_pipeline.core import markdown

    # This theme uses the terminal's own colours, so it suits any background.
    page = Markdown(markdown.render(template, **values), code_theme="ansi_dark")
    Console(width=None if sys.stdout.isatty() else 100).print(page)
    if end:
        print(end)


def tell(document: Any, as_json: bool, *lines: str) -> None:
    """Prints the document as JSON, or else the lines that are not empty."""
    if as_json:
        return print_json(document)
    print(*filter(None, lines), sep="\n")


def print_json(document: Any) -> None:
    print(json.dumps(to_jsonable_python(document, inf_nan_mode="null"), indent=2))


def print_json_list(items: Iterable[Any]) -> None:
    """Prints one item on each line, so that a long list is never in memory whole."""
    print("[", end="")
    for number, item in enumerate(items):
        line = json.dumps(to_jsonable_python(item, inf_nan_mode="null"))
        print(f"{',' if number else ''}\n{line}", end="")
    print("\n]")


def outcome(round_: Round | None, trial: Trial | None) -> dict[str, Any]:
    parts = ("candidate", "verdict", "proposal")
    found = {"round": round_} | {part: getattr(trial, part, None) for part in parts}
    checks = [getattr(each, "fidelity", None) for each in (found["verdict"], round_)]
    known = [check for check in checks if check]
    return found | {"fidelity": next((c for c in known if c.subjects), next(iter(known), None))}


def ending(cost: Cost, trial: Trial | None = None) -> str:
    """Where the open proposal is, if there is one, and what the run cost."""
    text = ""
    if trial and (proposal := trial.proposal) and proposal.state == "open":
        text = f"Branch: {proposal.branch}\n" if proposal.branch else ""
        text += f"Read it at {proposal.location}\n"
    return f"{text}\nThis run: {cost}."


def say_why_set_aside(bad_rows: list[BadRow]) -> None:
    """Causes that differ only in a number, a quoted value or a trace's id count as one."""
    causes = (re.sub(r"^(?:.*, )?trace \S+: ", "", row.cause) for row in bad_rows)
    alike = map_reduce(causes, lambda cause: re.sub(r"\d+|'[^']*'", "", cause)[:50])
    if bad_rows:
        say(f"{count(len(bad_rows), 'row')} set aside, by cause:")
    for each in sorted(alike.values(), key=len, reverse=True)[:MOST_BAD_ROWS]:
        say(f"{len(each):>7,}  {one_line(each[0], 160)}")


def warn(*notes: str | None, rows: Sequence[BadRow] = (), most: int | None = MOST_BAD_ROWS) -> None:
    for row in rows[:most]:
        say(f"Set aside: {one_line(str(row), 1000)}")
    if most and len(rows) > most:
        say(f"And {len(rows) - most:,} more rows; `rsi inspect FILE` lists them all.")
    for note in filter(None, notes):
        say(f"Warning: {note}")
