"""Records what is to be done about a cluster: by a person's word, or because of a burst."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import PIPELINE, UNKNOWN, Action, Kind
from rsi_pipeline.loop.publish import hosts
from rsi_pipeline.store import Store
from rsi_pipeline.triage import bursts, clusters

Choice = Literal["retry", "dispatch", "fixed", "dismiss", "restore"]
LOCK, FOLLOWED = "decisions", "when fixes were last followed"
FOLLOW_EVERY = timedelta(minutes=30)


def plan(settings: Triage, store: Store) -> list[Action]:
    """Adds an action for each burst that is due. Gives all that are unfinished."""
    now = datetime.now(UTC)
    burst, failures = settings.burst, store.failures
    with store.working_on(LOCK):
        known, actions = failures.clusters(), store.actions.all()
        history = clusters.histories(actions)
        recent = failures.sizes(now - timedelta(hours=burst.hours))
        for name in sorted(recent, key=lambda name: -recent[name].failures):
            if recent[name].failures < burst.failures:
                break
            kind = bursts.kind_for(known[name], settings)
            since = kind and bursts.counted_from(kind, history[name], settings, now)
            size = failures.sizes(since, name).get(name) if since else None
            if not (kind and since and size):
                continue
            if size.failures < burst.failures or size.processes < burst.processes:
                continue
            alike = [action for action in actions if action.kind == kind]
            today = sum(action.time > now - timedelta(days=1) for action in alike)
            if kind == "dispatch" and today >= settings.per_day:
                continue
            # Skip failures already acted on, even by a failed retry or in another cluster.
            acted = {failure for action in alike for failure in action.failures}
            due = [failure for failure in failures.times(name, since) if failure not in acted]
            if len(due) >= (1 if kind == "retry" else burst.failures):
                actions.append(_record(store, name, kind, PIPELINE, state="pending", failures=due))
    return [action for action in actions if action.state in bursts.UNFINISHED]


def decide(
    settings: Triage, store: Store, name: str, kind: Choice, by: str, seen: int | None = None
) -> Action:
    """`seen` is the number of decisions on the page, so that two clicks give one action."""
    with store.working_on(LOCK):
        history = clusters.standing(settings, store, name).actions
        since = [] if seen is None else [a for a in history[seen:] if a.kind != "correct"]
        if since and since[-1].kind == kind:
            return since[-1]
        if since:
            raise RsiError(
                f"Nothing was done: since you loaded the page, {since[-1].by} has decided on "
                f"{since[-1].kind!r}. Look again, and then decide."
            )
        if kind not in ("retry", "dispatch"):
            return _record(store, name, kind, _person(by))
        if not getattr(settings, kind):
            raise RsiError(f"Nothing says how to {kind}. Set triage.{kind} in agent.yaml.")
        if kind == "dispatch":
            if any(action.kind == kind and bursts.is_open(action) for action in history):
                raise RsiError("It has a dispatch under way, or a pull request that is open.")
            return _record(store, name, kind, _person(by), state="pending")
        if not (due := unretried(settings, store, name)):
            hours = f"{settings.burst.hours:g} hours"
            raise RsiError(f"No failure of the last {hours} is left to retry.")
        return _record(store, name, kind, _person(by), state="pending", failures=due)


def correct(
    settings: Triage,
    store: Store,
    failure_id: str,
    cause: str,
    by: str,
    page: str = "",
    seen: int | None = None,
) -> Action:
    """The failure leaves its cluster, and becomes a case for `rsi triage test`.

    `page` is the cluster whose page showed it, with `seen` decisions.
    """
    causes = [*settings.causes, UNKNOWN]
    if cause not in causes:
        raise RsiError(f"There is no cause {one_line(cause)}. Choose from {', '.join(causes)}.")
    with store.working_on(LOCK):
        if not (failure := store.failures.get(failure_id)):
            raise RsiError(f"No failure has the id {one_line(failure_id)}. Check it.")
        history = [] if seen is None else clusters.histories(store.actions.all())[page][seen:]
        if since := [a for a in history if a.kind == "correct" and failure.id in a.failures]:
            if failure.cause == cause:
                return since[-1]
            raise RsiError(
                f"Nothing was done: since you loaded the page, {since[-1].by} has changed that "
                f"label to {failure.cause}."
            )
        outcome, person = f"From {failure.cause or 'no label'} to {cause}.", _person(by)
        cluster = failure.cluster if cause == failure.cause else None
        store.failures.change(failure.but(corrected=cause, cluster=cluster))
        left = failure.cluster or ""
        return _record(store, left, "correct", person, outcome=outcome, failures=[failure.id])


def describe_correction(store: Store, action: Action) -> str:
    """Says what was corrected. Regrouping may call a model, so it waits for a run."""
    failure = store.failures.get(action.failures[0])
    waits = " It is in no cluster until the sensor or `rsi triage label` has grouped it."
    return f"{action.outcome} It is now a test case.{'' if failure and failure.cluster else waits}"


def unretried(settings: Triage, store: Store, name: str) -> list[str]:
    since = datetime.now(UTC) - timedelta(hours=settings.burst.hours)
    retries = (a for a in store.actions.all() if a.kind == "retry" and a.state != "failed")
    done = {failure for action in retries for failure in action.failures}
    return [failure for failure in store.failures.times(name, since) if failure not in done]


def is_time_to_follow(store: Store) -> bool:
    last = datetime.fromtimestamp(store.marks.get(FOLLOWED) or 0, UTC)
    return datetime.now(UTC) > last + FOLLOW_EVERY and bool(_proposed(store))


def follow(agent: Agent, store: Store) -> None:
    """Notes which pull requests a person has merged or closed."""
    store.marks.set(FOLLOWED, datetime.now(UTC).timestamp())
    for action in _proposed(store):
        assert action.proposal
        state = hosts.of_repository(agent, store.home).state(None, action.proposal)
        with store.working_on(LOCK):
            if state != "open" and store.actions.get(action.id) == action:
                if state == "merged":
                    merged = f"Merged: {action.proposal.location}"
                    _record(store, action.cluster, "fixed", PIPELINE, outcome=merged)
                store.actions.save(action.but(proposal=action.proposal.but(state=state)))


def _proposed(store: Store) -> list[Action]:
    return [a for a in store.actions.all() if a.proposal and a.proposal.state == "open"]


def _person(name: str) -> str:
    if (name := one_line(name, 80)) in ("", PIPELINE):
        raise RsiError("A decision is recorded with who made it. Give your name.")
    return name


def _record(store: Store, cluster: str, kind: Kind, by: str, **more: Any) -> Action:
    now = datetime.now(UTC)
    name = digest(store.name, cluster, kind, now, length=12)
    return store.actions.save(Action(id=name, cluster=cluster, kind=kind, by=by, time=now, **more))
