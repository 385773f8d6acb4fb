"""What people are shown of clusters. Nothing here calls a model."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta

from rsi_pipeline.errors import RsiError
from rsi_pipeline.failures import UNKNOWN, Action, Cluster, Failure
from rsi_pipeline.records import Record
from rsi_pipeline.text import one_line
from rsi_pipeline.triage import bursts
from rsi_pipeline.workflow.session import Session

TREND_DAYS, AROUND_A_FIX = 14, timedelta(days=7)


class Rate(Record):
    failures: int
    runs: int
    rate: float | None  # None where the runs were not counted


class Fix(Record):
    time: datetime
    before: Rate
    after: Rate


class Standing(Cluster):
    status: str
    failures: int
    recent: int  # these two are within `burst.hours`
    processes: int
    first: datetime
    last: datetime
    by_day: dict[date, int]
    fixes: list[Fix]
    actions: list[Action]


class Board(Record):
    agent: str
    hours: float
    waiting: int  # failures with no label or no cluster yet
    clusters: list[Standing]


def histories(actions: list[Action]) -> dict[str, list[Action]]:
    found = defaultdict(list)
    for action in actions:
        found[action.cluster].append(action)
    return found


def board(session: Session, only: str | None = None) -> Board:
    settings, store, now = session.config.fast_lane, session.failures, datetime.now(UTC)
    known, history = store.clusters(), histories(session.actions.all())
    recent = store.sizes(now - timedelta(hours=settings.burst.hours), only)
    days = [now.date() - timedelta(days=n) for n in reversed(range(TREND_DAYS))]
    found = []
    for name, size in store.sizes(cluster=only).items():
        fixed = [min(time, now) for time in bursts.fixes(history[name], settings)]
        seen = Counter(t.date() for t in store.times(name, now - timedelta(TREND_DAYS)).values())
        found.append(
            Standing(
                **dict(known[name]),
                status=_status(history[name], fixed, size.last)
                or ("watching" if bursts.kind_for(known[name], settings) else "left to people"),
                failures=size.failures,
                recent=recent[name].failures if name in recent else 0,
                processes=recent[name].processes if name in recent else 0,
                first=size.first,
                last=size.last,
                by_day={day: seen[day] for day in days},
                fixes=[_fix(session, known[name], time, fixed) for time in fixed],
                actions=history[name],
            )
        )
    found.sort(key=lambda s: (s.status == "dismissed", -s.recent, -s.failures, s.id))
    about = {"agent": session.agent.name, "hours": settings.burst.hours}
    return Board(**about, waiting=store.waiting(), clusters=found)


def standing(session: Session, name: str) -> Standing:
    if not name or not (found := board(session, name).clusters):
        raise RsiError(f"No cluster has the id {one_line(name)}. `rsi triage list DIR` shows them.")
    return found[0]


def shown(session: Session, cluster: str, most: int, skip: int = 0) -> list[Failure]:
    """Whoever reads these could shape a prompt, so their subjects are held out no longer."""
    found = session.failures.newest(cluster, most, skip)
    session.traces.move_to_train({failure.subject for failure in found if failure.subject})
    return found


def _status(history: list[Action], fixed: list[datetime], last: datetime) -> str:
    acts = [action for action in history if action.kind in ("dispatch", "prompt", "retry", "fixed")]
    if bursts.is_dismissed(history):
        return "dismissed"
    if not acts:
        return ""
    if (latest := acts[-1]).kind == "fixed":
        return "back after its fix" if last > fixed[-1] else "fixed"
    if latest.state != "done":
        return f"{latest.kind} {'failed' if latest.state == 'failed' else 'under way'}"
    if latest.proposal:
        return f"pull request {latest.proposal.state}"
    return {"dispatch": "dispatched", "prompt": "in the next round"}.get(latest.kind, "retried")


def _fix(session: Session, cluster: Cluster, time: datetime, all_: list[datetime]) -> Fix:
    """A week on each side, or up to the next fix. Runs are counted by the minute."""
    site = None if cluster.cause == UNKNOWN else cluster.site

    def rate(*ends: datetime) -> Rate:
        start, end = (each.replace(second=0, microsecond=0) for each in ends)
        failures = sum(t < end for t in session.failures.times(cluster.id, start).values())
        runs = session.failures.runs(site, start, end)
        return Rate(
            failures=failures, runs=runs, rate=failures / runs if runs >= max(failures, 1) else None
        )

    start = max([time - AROUND_A_FIX, *(other for other in all_ if other < time)])
    end = min([time + AROUND_A_FIX, *(other for other in all_ if other > time)])
    turn = time + timedelta(minutes=1)  # the minute of the fix counts as before it
    return Fix(time=time, before=rate(start, turn), after=rate(turn, end))
