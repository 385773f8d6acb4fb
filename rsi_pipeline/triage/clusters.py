"""What people are shown of clusters. Nothing here calls a model."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta

from more_itertools import map_reduce

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import one_line
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import UNKNOWN, Action, Cluster, Failure
from rsi_pipeline.core.records import Record
from rsi_pipeline.store import Store
from rsi_pipeline.triage import bursts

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
    """By cluster. One with no action has an empty list."""
    return defaultdict(list, map_reduce(actions, lambda action: action.cluster))


def board(settings: Triage, store: Store, only: str | None = None) -> Board:
    failures, now = store.failures, datetime.now(UTC)
    known, history = failures.clusters(), histories(store.actions.all())
    recent = failures.sizes(now - timedelta(hours=settings.burst.hours), only)
    days = [now.date() - timedelta(days=n) for n in reversed(range(TREND_DAYS))]
    found = []
    for name, size in failures.sizes(cluster=only).items():
        fixed = [min(time, now) for time in bursts.fixes(history[name], settings)]
        seen = Counter(t.date() for t in failures.times(name, now - timedelta(TREND_DAYS)).values())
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
                fixes=[_fix(store, known[name], time, fixed) for time in fixed],
                actions=history[name],
            )
        )
    found.sort(key=lambda s: (s.status == "dismissed", -s.recent, -s.failures, s.id))
    about = {"agent": store.name, "hours": settings.burst.hours}
    return Board(**about, waiting=failures.waiting(), clusters=found)


def standing(settings: Triage, store: Store, name: str) -> Standing:
    if not name or not (found := board(settings, store, name).clusters):
        raise RsiError(f"No cluster has the id {one_line(name)}. `rsi triage list DIR` shows them.")
    return found[0]


def shown(store: Store, cluster: str, most: int, skip: int = 0) -> list[Failure]:
    """Whoever reads these could shape a prompt, so their subjects are held out no longer."""
    found = store.failures.newest(cluster, most, skip)
    store.traces.move_to_train({failure.subject for failure in found if failure.subject})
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


def _fix(store: Store, cluster: Cluster, time: datetime, all_: list[datetime]) -> Fix:
    """The failure rates for a week before and after a fix, or up to the neighbouring fix."""
    site = None if cluster.cause == UNKNOWN else cluster.site

    def rate(*ends: datetime) -> Rate:
        start, end = (each.replace(second=0, microsecond=0) for each in ends)
        failures = sum(t < end for t in store.failures.times(cluster.id, start).values())
        runs = store.failures.runs(site, start, end)
        share = failures / runs if runs >= max(failures, 1) else None
        return Rate(failures=failures, runs=runs, rate=share)

    start = max([time - AROUND_A_FIX, *(other for other in all_ if other < time)])
    end = min([time + AROUND_A_FIX, *(other for other in all_ if other > time)])
    turn = time + timedelta(minutes=1)  # the minute of the fix counts as before it
    return Fix(time=time, before=rate(start, turn), after=rate(turn, end))
