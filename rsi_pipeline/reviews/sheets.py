"""Spreadsheets: the queue that people answer, their answers, and a file of scores with reviews."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from rsi_pipeline._util.errors import BadFile, RsiError
from rsi_pipeline._util.text import as_text, count, one_line, shorten
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import Cause, Review
from rsi_pipeline.loop.ingest.readers.csv_files import csv_cells
from rsi_pipeline.loop.judge.evidence import for_review
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews import answers
from rsi_pipeline.reviews.measures import Rating
from rsi_pipeline.reviews.queue import Key, first_ticket, ticket
from rsi_pipeline.store import Store

LONGEST_CELL = 32_000  # Excel cuts a cell at 32,767 characters
MOST_REVIEWERS = 100  # of one row
MOST_FAULTS_SHOWN = 5
# A spreadsheet that splits on semicolons or lines starts a new cell in the middle of ours.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
CAUSES = get_args(Cause)
Row = dict[str, str]
Parsed = TypeVar("Parsed")


def export(
    agent: Agent, store: Store, path: Path, reviewer: str | None, dimension: str | None
) -> int:
    """Leaves out the judge's score and why a row was drawn, which would sway the reviewer."""
    rubric, rows = agent.rubric, []
    waiting = answers.waiting(rubric, store, reviewer)
    items = [item for item in waiting if dimension in (None, item.dimension)]
    traces = store.traces.by_id([item.trace_id for item in items])
    for item in items:
        rule = rubric.dimension(item.dimension)
        shown = for_review(rule, traces[item.trace_id], agent.config.judge.short_view)
        levels = (f"{level}: {text}" for level, text in rubric.meanings(rule).items())
        policy = traces[item.trace_id].prompt if rule.policy else None
        told = [f"the agent's prompt: {policy}"] * bool(policy) + (shown["steps"] or [])
        rows.append(
            {
                "id": item.trace_id,
                "dimension": item.dimension,
                "rule": "\n".join([rule.description, *levels]),
                "input": as_text(shown["input"]),
                "steps": "\n".join(told),
                "output": as_text(shown["output"]),
                "reference": "" if shown["reference"] is None else as_text(shown["reference"]),
                "level": "",
                "note": "",
                "cause": "",
                "reviewer": reviewer or "",
                "row": ticket(item.key),
            }
        )
    if not rows:
        raise RsiError("No row is waiting. Add --draw, or --reviewer for a second opinion.")
    _write(path, rows)
    return len(rows)


def read_answers(
    rubric: Rubric, store: Store, path: Path, reviewer: str | None, encoding: str = UTF_8
) -> list[Review]:
    ids = store.traces.ids()
    queued = store.reviews.queue().items()
    tickets = {name: key for key, item in queued for name in (ticket(key), first_ticket(item))}
    names = {name.casefold(): name for name in rubric.names()}
    levels = {name.casefold(): level for level, name in rubric.scale.items()}
    levels |= {f"{level}: {name}": level for name, level in levels.items()}  # as the rule shows it
    given: dict[tuple[Key, str], Review] = {}

    def parse(row: Row) -> None:
        note, cause = row.get("note", ""), _choice(row, "cause", CAUSES)
        if not row["level"]:
            if note or cause:
                raise ValueError("it has a note or a cause, but no level")
            return
        # A spreadsheet turns an id such as 007 into 7, so the ticket goes first.
        trace_id, name = tickets.get(row.get("row", "").lower(), (row["id"], row["dimension"]))
        trace_id = trace_id if trace_id in ids else trace_id.removeprefix("'")  # as exported
        if trace_id not in ids:
            raise ValueError(f"no trace has the id '{one_line(trace_id, 60)}'")
        if name.casefold() not in names:
            raise ValueError(f"the rubric has no dimension '{one_line(name, 60)}'")
        if not (person := row.get("reviewer") or reviewer):
            raise BadFile(f"{path} has an answer that names no reviewer. Give --reviewer NAME.")
        word = row["level"].casefold()
        level = levels[word] if word in levels else _number(row, "level")
        key = trace_id, name if name in names.values() else names[name.casefold()]
        review = answers.review_of(rubric, key, person, level or 0, note=note, cause=cause)
        first = given.setdefault((key, person.casefold()), review)
        if first.but(time=review.time) != review:
            raise ValueError("its reviewer gives another answer to it in an earlier row")

    _read(path, ("id", "level"), parse, encoding)
    if not given:
        raise BadFile(f"{path} has no answer in its column level. Check that it was saved.")
    return list(given.values())


def read_ratings(path: Path, encoding: str = UTF_8) -> tuple[list[Rating], int]:
    """The ratings in a file of scores with reviews, and how many rows the judge left unscored."""
    ratings: dict[tuple[str, str], Rating] = {}
    reviews: dict[tuple[str, str], dict[object, tuple[float, str | None]]] = {}
    spellings: dict[str, str] = {}

    def add(row: Row) -> bool:
        key = row["id"], spellings.setdefault(row["dimension"].casefold(), row["dimension"])
        judge, human = _number(row, "judge"), _number(row, "human")
        if not all(key):
            raise ValueError("its id or its dimension is empty")
        if judge is None:
            return False
        rating = ratings.setdefault(key, Rating(row.get("subject") or key[0], key[1], judge))
        if rating.judge != judge:
            raise ValueError("an earlier row gives this id and dimension another judge's score")
        rating.cause = _choice(row, "cause", CAUSES) or rating.cause
        if human is not None:
            given = reviews.setdefault(key, {})
            if len(given) >= MOST_REVIEWERS:
                raise ValueError(f"its id and dimension have over {MOST_REVIEWERS} reviews")
            probability = _probability(row)
            rating.probability = (rating.probability if given else None) or probability
            said = human, _choice(row, "human_cause", CAUSES)
            given[row.get("reviewer", "").casefold() or len(given)] = said
        return True

    scored = _read(path, ("id", "judge", "human"), add, encoding)
    for key, given in reviews.items():
        ratings[key].people = [level for level, _ in given.values()]
        ratings[key].causes = [cause for _, cause in given.values() if cause]
    return list(ratings.values()), scored.count(False)


def _write(path: Path, rows: Sequence[Row]) -> None:
    try:
        file = path.open("x", encoding="utf-8-sig", newline="")  # Excel needs the BOM
    except FileExistsError:
        raise BadFile(f"{path} is there already, and may hold answers. Name a new file.") from None
    with file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(rows[0])
        writer.writerows(map(_as_cell, row.values()) for row in rows)


def _as_cell(text: str) -> str:
    return shorten(FORMULA.sub(r"\1'", text.strip()), LONGEST_CELL)


def _read(
    path: Path, columns: Iterable[str], parse: Callable[[Row], Parsed], encoding: str
) -> list[Parsed]:
    """All or nothing: a statistic on the rows that happened to parse would mislead."""
    found, faults = [], []
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise BadFile(f"{path} is a workbook. Save it as CSV.")
    for number, row in csv_cells(path, "dimension", by_line=False, encoding=encoding):
        if isinstance(row, dict) and (missing := [name for name in columns if name not in row]):
            raise BadFile(f"{path} has no column named {missing[0]}. Add it to the header.")
        try:
            if isinstance(row, Exception):
                raise row
            found.append(parse({name: (cell or "").strip() for name, cell in row.items()}))
        except ValueError as error:
            faults.append(f"row {number}: {error}")
    if faults:
        more = len(faults) - MOST_FAULTS_SHOWN
        shown = faults[:MOST_FAULTS_SHOWN] + [f"and {count(more, 'more row')}"] * (more > 0)
        raise BadFile(f"{path}, {'; '.join(shown)}. Nothing was taken from the file: mend it.")
    if not found:
        raise BadFile(f"{path} has no rows. Check that it is the right file.")
    return found


def _number(row: Row, column: str) -> float | None:
    if not (text := row.get(column, "")):
        return None
    try:
        value = float(text.removeprefix("'").replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e12:
        raise ValueError(f"{column} is '{one_line(text, 40)}', which is not a number")
    return value


def _choice(row: Row, column: str, choices: Sequence[str]) -> Any:
    text = row.get(column, "").lower()
    if text and text not in choices:
        raise ValueError(f"{column} is '{one_line(text, 40)}', not one of {', '.join(choices)}")
    return text or None


def _probability(row: Row) -> float | None:
    if _choice(row, "purpose", ("random", "tuning")) == "tuning":
        return None
    probability = _number(row, "probability") if "probability" in row else 1
    if probability is None or not 0 < probability <= 1:
        raise ValueError("probability must lie above 0 and at most at 1, unless purpose is tuning")
    return probability
