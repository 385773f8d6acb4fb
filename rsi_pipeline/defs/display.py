"""What each materialisation shows. Text from traces and models goes only into tables and code."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

import dagster as dg

from rsi_pipeline._util.text import as_text, count, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core import markdown
from rsi_pipeline.core.records import BadRow, Cost, Round, Trial
from rsi_pipeline.golden.coverage import Coverage
from rsi_pipeline.golden.current import Summary
from rsi_pipeline.golden.results import Results
from rsi_pipeline.loop.diagnose.scorecard import Scorecard, scorecard_of
from rsi_pipeline.loop.follow.slope import slope_of
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.reviews.study import Agreement
from rsi_pipeline.store import Store
from rsi_pipeline.triage.clusters import Board

MOST_ROWS = 50
Metadata = dict[str, Any]


def traces(store: Store, week: date, bad_rows: list[BadRow]) -> Metadata:
    counts = store.traces.counts().get(week)
    # A held-out trace that a person has read could shape the next prompt, so none is shown.
    shown = store.traces.between(week, week, heldout=False, most=MOST_ROWS)
    return {
        "dagster/row_count": counts.traces if counts else 0,
        "subjects": counts.subjects if counts else 0,
        "held out (not shown)": counts.heldout if counts else 0,
        "rows set aside (all files)": len(bad_rows),
        **_cost(store, f"traces {week}"),
        **_table("rows", shown, "id", "subject", "input", "output", "prompt_version"),
        **_table("set aside", bad_rows, "file", "row", "cause"),
    }


def scores(store: Store, week: date) -> Metadata:
    totals = store.totals.weeks().get(week)
    figures = Counter(totals.figures if totals else {})
    shown = store.findings.worst(week, MOST_ROWS)
    return {
        "dagster/row_count": figures["scored"] + figures["unscored"],
        **({"quality": round(figures["quality"] * 100.0, 1)} if figures["scored"] else {}),
        "left out of the quality": f"{figures['left_out']:.0%}",
        **{name: figures[name] for name in ("scored", "unscored", "low")},
        "no majority": figures["no_majority"],
        **_cost(store, f"l1_scores {week}"),
        **_table("rows", shown, "trace_id", "dimension", "level", "note"),
    }


def diagnoses(store: Store, week: date) -> Metadata:
    totals = store.totals.weeks().get(week)
    shown = store.findings.diagnoses(week, week, MOST_ROWS)
    causes = totals.causes if totals else {}
    return {
        "dagster/row_count": sum(causes.values()),
        **{f"cause: {cause}": number for cause, number in causes.items()},
        **_cost(store, f"l2_diagnoses {week}"),
        **_table("rows", shown, "trace_id", "dimension", "cause", "sentence", "quotation"),
    }


def issues(agent: Agent, store: Store, card: Scorecard) -> Metadata:
    week = card.weeks[0].week
    window = scorecard_of(agent, store, store.window(week))
    return {
        "dagster/row_count": len(card.issues),
        "result": card.weeks[0].status,
        "scorecard": _page("scorecard", card=window, most=20),
        **(_slope(agent, store) if week == store.window()[1] else {}),
        **_cost(store, f"issue_labels {week}"),
        **_table("rows", card.issues, "id", "title", "dimension", "cause", "subjects"),
    }


def candidate(store: Store, round_: Round, trial: Trial | None) -> Metadata:
    found = trial.candidate if trial else None
    return {
        "found": one_line(f"{'An edit' if found else 'No edit'}. {round_.reason}", 600),
        "candidate": found.id if found else "none",
        "result and diff": _page("round", round=round_, candidate=found),
        "rules tried": len(round_.attempts),
        "rules kept": len(found.rules) if found else 0,
        **_cost(store, f"search {round_.id}"),
        **_table("rows", round_.attempts, "outcome", "text", "detail", "issue_id"),
    }


def verdict(store: Store, trial: Trial | None, round_: Round | None) -> Metadata:
    if trial is None or trial.verdict is None:
        reason = round_.reason.replace("\n- ", " ") if round_ else ""
        why = one_line(f"Nothing was tested or proposed. {reason}", 600)
        none = {"verdict": "none: this round has no candidate", "pairs": 0, "cost": str(Cost())}
        return {"found": why} | none
    found, gain = trial.verdict, trial.verdict.gain
    return {
        "found": one_line(f"{found.status.capitalize()}. {found.reason}", 600),
        "verdict": found.status,
        "report": _page("verdict", verdict=found, candidate=trial.candidate),
        "pairs": found.pairs_used,
        "pairs unscored": found.pairs_unscored,
        **({"gain in points": round(gain.mean * 100, 1)} if gain else {}),
        **_cost(store, f"validation {trial.candidate.id}"),
        **_table("rows", trial.pairs, "subject", "baseline", "candidate"),
    }


def proposal(agent: Agent, store: Store, trial: Trial) -> Metadata:
    submission = proposals.submission(agent, store, trial)
    if trial.proposal is None or submission is None:
        return {}
    where = trial.proposal.location
    return {
        "proposal": dg.MetadataValue.url(where) if where.startswith("http") else where,
        "state": trial.proposal.state,
        "description": dg.MetadataValue.md(submission.description),
    }


def agreement(store: Store, found: Agreement) -> Metadata:
    figures = found.model_dump(include={"reviewed", "exact", "kappa", "mean_error"})
    figures["corrected mean"] = found.corrected.mean
    known = {name: value for name, value in figures.items() if value is not None}
    said = "No random row has a review yet. `rsi reviews` draws some."
    if found.exact is not None:
        said = (
            f"People gave the judge's level in {found.exact:.0%} of {count(found.reviewed, 'row')}."
        )
    if flagged := found.having("flagged"):
        said += f" Flagged: {', '.join(flagged)}."
    return {"found": said} | known | study(store, "agreement", said, agreement=found)


def study(store: Store, work: str, said: str, **found: Any) -> Metadata:
    """Takes one keyword argument, whose name is also the template's."""
    return {"found": one_line(said, 600), "report": _page(*found, **found), **_cost(store, work)}


def golden_set(made: Summary, coverage: Coverage) -> Metadata:
    return {
        "found": f"{count(made.cases, 'case')}, made from {count(made.originals, 'original')}.",
        "dagster/row_count": made.cases,
        "set": made.set,
        "commit": made.commit or "none",
        "cases": _page("golden_set", made=made),
        "coverage": _page("golden_coverage", coverage=coverage),
        "warnings": " ".join(made.warnings) or "none",
    }


def golden_results(found: Results) -> Metadata:
    return {
        "found": f"{found.total.passed:,} of {count(len(found.cases), 'case')} passed.",
        **found.total.model_dump(exclude_none=True),
        "edits on negative cases": found.negatives["edited"],
        "report": _page("golden_results", results=found, most=MOST_ROWS),
        "cost": str(found.cost),
    }


def failures(store: Store, board: Board) -> Metadata:
    total = count(sum(cluster.failures for cluster in board.clusters), "failure")
    return {
        "found": f"{total}, in {count(len(board.clusters), 'cluster')}.",
        "dagster/row_count": len(board.clusters),
        "clusters": _page("clusters", board=board, most=MOST_ROWS),
        **_cost(store, "triage"),
    }


def _slope(agent: Agent, store: Store) -> Metadata:
    from rsi_pipeline.web import plots

    found = slope_of(agent, store)
    if not found.weeks:
        return {}
    picture = inline_image("Quality by week", plots.quality(found, "png"))
    return {"slope": dg.MetadataValue.md(f"{picture}\n\n{markdown.render('slope', slope=found)}")}


def inline_image(title: str, png: bytes) -> str:
    return f"![{title}](data:image/png;base64,{b64encode(png).decode()})"


def _page(template: str, **values: Any) -> Any:
    return dg.MetadataValue.md(markdown.render(template, **values))


def _cost(store: Store, work: str) -> Metadata:
    now, ever = store.ledger.spent(work), store.ledger.cost_of([work])
    earlier = {} if now.calls == ever.calls else {"cost in all runs": str(ever)}
    return {"cost": str(now), "tokens": now.tokens, **earlier}


def _table(label: str, records: Sequence[Any], *columns: str) -> Metadata:
    def cell(value: Any) -> str:
        return "" if value is None else one_line(as_text(value), 300)

    rows = [{name: cell(getattr(r, name)) for name in columns} for r in records[:MOST_ROWS]]
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    table = dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema=schema)
    return {label: table} if rows else {}
