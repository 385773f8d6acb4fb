"""The queue as a spreadsheet, and the answers that come back in it."""

from pathlib import Path
from typing import get_args

from rsi_pipeline._util.errors import BadFile, RsiError
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.settings import UTF_8
from rsi_pipeline.core.records import Cause, Review
from rsi_pipeline.loop.judge.evidence import for_review
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews import answers, sheets
from rsi_pipeline.reviews.queue import Key, first_ticket, ticket
from rsi_pipeline.store import Store


def export(
    agent: Agent, store: Store, path: Path, reviewer: str | None, dimension: str | None
) -> int:
    """Neither the judge's score nor why a row was drawn is in the file: either would sway."""
    rubric, rows = agent.rubric, []
    items = [
        q
        for q in answers.waiting(agent.rubric, store, reviewer)
        if dimension in (None, q.dimension)
    ]
    traces = store.traces.by_id([item.trace_id for item in items])
    for item in items:
        rule = rubric.dimension(item.dimension)
        shown = for_review(rule, traces[item.trace_id], agent.config.judge.short_view)
        levels = (f"{level}: {text}" for level, text in rubric.meanings(rule).items())
        rows.append(
            {
                "id": item.trace_id,
                "dimension": item.dimension,
                "rule": "\n".join([rule.description, *levels]),
                "input": as_text(shown["input"]),
                "steps": "\n".join(shown["steps"] or []),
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
    sheets.write(path, rows)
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

    def parse(row: sheets.Row) -> None:
        note, cause = row.get("note", ""), sheets.choice(row, "cause", get_args(Cause))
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
        level = levels[word] if word in levels else sheets.number(row, "level")
        key = trace_id, name if name in names.values() else names[name.casefold()]
        review = answers.review_of(rubric, key, person, level or 0, note=note, cause=cause)
        first = given.setdefault((key, person.casefold()), review)
        if first.but(time=review.time) != review:
            raise ValueError("its reviewer gives another answer to it in an earlier row")

    sheets.read(path, ("id", "level"), parse, encoding)
    if not given:
        raise BadFile(f"{path} has no answer in its column level. Check that it was saved.")
    return list(given.values())
