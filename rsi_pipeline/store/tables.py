"""The tables. A value has its own column only if queries use it. Any change needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()


def _key(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=True)


def _required(name: str, kind: type[sa.types.TypeEngine]) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    """A table whose primary key starts with the agent's name."""
    return sa.Table(name, metadata, _key("agent"), *parts)


def _records(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    """Such a table, with the whole record as JSON in its last column."""
    return _table(name, *parts, _required("body", sa.JSON))


agents = _table("agents", _required("folder", sa.Text), sa.Column("observed_until", sa.Date))

files = _table("files", _key("path"), _required("stamp", sa.Text), _required("bad_rows", sa.JSON))

traces = _records(
    "traces",
    _key("id"),
    _required("week", sa.Date),
    _required("subject", sa.Text),
    _required("heldout", sa.Boolean),
    _required("content", sa.Text),
    _required("observed", sa.Boolean),
    sa.Column("sample_rate", sa.Float, nullable=False, server_default="1"),
    sa.Column("expired", sa.Boolean, nullable=False, server_default=sa.false()),  # it has no text
    sa.Column("question", sa.Text, nullable=False, server_default=""),  # a digest of its input
    sa.Column("size", sa.Integer, nullable=False, server_default="0"),
    # When it was stored. 0 if that is not known, or if its subject was picked to be shown.
    sa.Column("arrived", sa.Float, nullable=False, server_default="0"),
    sa.Index("traces_by_arrival", "agent", "arrived"),
    sa.Index("traces_by_week", "agent", "week"),
    sa.Index("traces_by_subject", "agent", "subject"),
    sa.Index("traces_by_question", "agent", "question", "heldout"),
)

# What many traces repeat. A piece is one item of a list, and names the item before it.
pieces = _records("pieces", _key("id"), _required("parent", sa.Text))

spans = _records(
    "spans",
    _key("trace_id"),
    _key("key"),
    _required("arrived", sa.Float),
    _required("due", sa.Float),  # when its trace stops waiting for more spans
    _required("settled", sa.Boolean),
    _required("source", sa.Text),
    sa.Column("row", sa.Integer),
    sa.Column("fault", sa.Text),
    sa.Index("spans_to_settle", "agent", "settled"),
)

feedback = _records(
    "feedback",
    _key("trace_id"),
    _key("name"),
    _key("span"),
    sa.Column("thumb", sa.Integer),  # 1 for up and -1 for down
    sa.Column("number", sa.Float),
    _required("arrived", sa.Float),
)

marks = _records("marks", _key("name"))

scores = _records(
    "scores",
    _key("trace_id"),
    _key("dimension"),
    _key("judge"),
    _required("week", sa.Date),
    _required("in_force", sa.Boolean),  # true if its judge is the one that last scored the week
    sa.Column("value", sa.Float),
    _required("low", sa.Boolean),
    # True if the screen picked its trace, and the week's random sample has not reached it.
    sa.Column("screened", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("scores_by_week", "agent", "week"),
)

diagnoses = _records(
    "diagnoses",
    _key("trace_id"),
    _key("dimension"),
    _key("judge"),
    sa.Column("cause", sa.Text),
    sa.Column("issue_id", sa.Text),
)

issues = _records("issues", _key("id"))

rounds = _records("rounds", _key("id"), _required("at", sa.Float))

trials = _records(
    "trials",
    _key("id"),
    _required("at", sa.Float),
    sa.Column("verdict", sa.Text),
    sa.Column("proposal", sa.Text),
)

cases = _records("cases", _key("trace_id"), _key("dimension"))

baselines = _records("baselines", sa.Column("number", sa.Integer, primary_key=True))

decisions = _records("decisions", _key("issue_id"))

queue = _records("queue", _key("trace_id"), _key("dimension"))

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _required("agent", sa.Text),
    _required("body", sa.JSON),
)

studies = _records("studies", _key("kind"))

replies = _records(
    "replies", _key("key"), sa.Column("at", sa.Float, nullable=False, server_default="0")
)

calls = sa.Table(
    "calls",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _required("agent", sa.Text),
    _required("run", sa.Text),  # what a budget covers
    _required("work", sa.Text),  # what the call was for
    _required("role", sa.Text),
    _required("tokens", sa.Integer),
    sa.Column("dollars", sa.Float),
    sa.Index("calls_by_run", "agent", "run"),
    sa.Index("calls_by_work", "agent", "work"),
)

failures = _records(
    "failures",
    _key("id"),
    _required("at", sa.Float),
    _required("process", sa.Text),
    _required("subject", sa.Text),
    sa.Column("cause", sa.Text),
    sa.Column("corrected", sa.Text),
    sa.Column("cluster", sa.Text),
    sa.Index("failures_by_cluster", "agent", "cluster", "at"),
    sa.Index("failures_by_time", "agent", "at"),
)

tallies = _table(
    "tallies",
    _key("id"),
    _required("at", sa.Float),
    _required("site", sa.Text),
    _required("runs", sa.Integer),
    sa.Index("tallies_by_time", "agent", "at"),
)

clusters = _records("clusters", _key("id"))

actions = _records("actions", _key("id"), _required("at", sa.Float))

weeks = _table(
    "weeks",
    sa.Column("week", sa.Date, primary_key=True),
    _required("version", sa.Integer),  # goes up with each change to the week's rows
)

summaries = _records(
    "summaries",
    _key("name"),
    _required("inputs", sa.Text),  # a digest of what it was made from
)

# What each run has spent, plus the most that its calls in flight could cost.
budgets = _table(
    "budgets", _key("run"), *(_required(unit, sa.Float) for unit in ("calls", "tokens", "dollars"))
)

# When each model may next be called. All agents share it.
paces = sa.Table(
    "paces",
    metadata,
    _key("model"),
    _required("next_turn", sa.Float),
    _required("paused_until", sa.Float),
)
