"""Which side of the split a trace falls on. Equal inputs fall on the side of the first."""

import sqlalchemy as sa

from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.subjects import is_heldout
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import traces

UNIT = sa.case((traces.c.subject == traces.c.id, traces.c.question), else_=traces.c.subject)
_shown = traces.alias("shown")
NEVER_SHOWN = [
    ~sa.exists().where(
        _shown.c.agent == traces.c.agent, _shown.c[key] == traces.c[key], ~_shown.c.heldout
    )
    for key in ("subject", "question")
]


def sides(rows: AgentRows, new: list[Trace], questions: list[str]) -> list[bool]:
    """Whether each trace is held out, either by its subject or because an equal input is."""
    drawn = {name for name in {trace.subject for trace in new} if is_heldout(name)}
    query = rows.select(traces, traces.c.subject).where(~traces.c.heldout).distinct()
    subjects = drawn - {name for (name,) in rows.among(query, traces.c.subject, drawn)}

    ids = {trace.id for trace in new}
    about = traces.c.question, sa.func.min(sa.cast(traces.c.heldout, sa.Integer))
    query = rows.select(traces, *about, sa.func.min(traces.c.id), sa.func.count())
    stored = rows.among(query.group_by(traces.c.question), traces.c.question, {*questions})
    # A trace that is being stored again does not count as an earlier one with its input.
    known = {asked: bool(heldout) for asked, heldout, name, n in stored if n > 1 or name not in ids}
    found = []
    for trace, question in zip(new, questions, strict=True):
        own = trace.subject in subjects
        by_input = known.setdefault(question, own)
        found.append(by_input or (own and trace.subject != trace.id))
    return found
