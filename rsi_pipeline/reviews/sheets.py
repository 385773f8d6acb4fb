"""Spreadsheets: the queue that people answer, their answers, and a file of scores with reviews."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import count, one_line, shorten
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import Cause
from rsi_pipeline.loop.ingest.readers.csv_files import csv_cells
from rsi_pipeline.reviews.ratings import Rating

LONGEST_CELL = 32_000  # Excel cuts a cell at 32,767 characters
MOST_REVIEWERS = 100  # of one row
MOST_FAULTS_SHOWN = 5
# A spreadsheet that splits on semicolons or lines starts a new cell in the middle of ours.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
Row = dict[str, str]
Parsed = TypeVar("Parsed")


def write(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Never over another file, which may hold someone's answers."""
    try:
        file = path.open("x", encoding="utf-8-sig", newline="")  # Excel needs the mark
    except FileExistsError:
        raise BadFile(f"{path} is there already, and may hold answers. Name a new file.") from None
    with file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(rows[0])
        writer.writerows([as_cell(str(value)) for value in row.values()] for row in rows)


def as_cell(text: str) -> str:
    return shorten(FORMULA.sub(r"\1'", text.strip()), LONGEST_CELL)


def read(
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


def number(row: Row, column: str) -> float | None:
    if not (text := row.get(column, "")):
        return None
    try:
        value = float(text.removeprefix("'").replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e12:
        raise ValueError(f"{column} is '{one_line(text, 40)}', which is not a number")
    return value


def choice(row: Row, column: str, choices: Sequence[str]) -> Any:
    text = row.get(column, "").lower()
    if text and text not in choices:
        raise ValueError(f"{column} is '{one_line(text, 40)}', not one of {', '.join(choices)}")
    return text or None


def read_ratings(path: Path, encoding: str = UTF_8) -> tuple[list[Rating], int]:
    """Also gives the number of rows that the judge left unscored."""
    ratings: dict[tuple[str, str], Rating] = {}
    answers: dict[tuple[str, str], dict[object, tuple[float, str | None]]] = {}
    spellings: dict[str, str] = {}

    def add(row: Row) -> bool:
        key = row["id"], spellings.setdefault(row["dimension"].casefold(), row["dimension"])
        judge, human = number(row, "judge"), number(row, "human")
        if not all(key):
            raise ValueError("its id or its dimension is empty")
        if judge is None:
            return False
        rating = ratings.setdefault(key, Rating(row.get("subject") or key[0], key[1], judge))
        if rating.judge != judge:
            raise ValueError("an earlier row gives this id and dimension another judge's score")
        rating.cause = choice(row, "cause", get_args(Cause)) or rating.cause
        if human is not None:
            given = answers.setdefault(key, {})
            if len(given) >= MOST_REVIEWERS:
                raise ValueError(f"its id and dimension have over {MOST_REVIEWERS} reviews")
            probability = _probability(row)
            rating.probability = (rating.probability if given else None) or probability
            said = human, choice(row, "human_cause", get_args(Cause))
            given[row.get("reviewer", "").casefold() or len(given)] = said
        return True

    scored = read(path, ("id", "judge", "human"), add, encoding)
    for key, given in answers.items():
        ratings[key].people = [level for level, _ in given.values()]
        ratings[key].causes = [cause for _, cause in given.values() if cause]
    return list(ratings.values()), scored.count(False)


def _probability(row: Row) -> float | None:
    if choice(row, "purpose", ("random", "tuning")) == "tuning":
        return None
    probability = number(row, "probability") if "probability" in row else 1
    if probability is None or not 0 < probability <= 1:
        raise ValueError("probability must lie above 0 and at most at 1, unless purpose is tuning")
    return probability
