"""Records what is to be done about a cluster: by a person's word, or because of a burst."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from rsi_pipeline.errors import RsiError
from rsi_pipeline.failures import PIPELINE, UNKNOWN, Action, Kind
from rsi_pipeline.text import digest, one_line
from rsi_pipeline.triage import bursts
from rsi_pipeline.workflow import clusters, hosts
from rsi_pipeline.workflow.session import Session

Choice = Literal["retry", "dispatch", "fixed", "dismiss", "restore"]
LOCK, FOLLOWED = "decisions", "when fixes were last followed"
FOLLOW_EVERY = timedelta(minutes=30)


def plan(session: Session) -> list[Action]:
    """Adds an action for each burst that is due. Gives all that are unfinished."""
    settings, now = session.config.fast_lane, datetime.now(UTC)
    burst, store = settings.burst, session.failures
    with session.working_on(LOCK):
        known, actions = store.clusters(), session.actions.all()
        history = clusters.histories(actions)
        recent = store.sizes(now - timedelta(hours=burst.hours))
        for name in sorted(recent, key=lambda name: -recent[name].failures):
            if recent[name].failures < burst.failures:
                break
            kind = bursts.kind_for(known[name], settings)
            since = kind and bursts.counted_from(kind, history[name], settings, now)
            size = store.sizes(since, name).get(name) if since else None
            if not (kind and since and size):
                continue
            if size.failures < burst.failures or size.processes < burst.processes:
                continue
            if kind == "dispatch" and bursts.is_capped(actions, settings, now):
                continue
            # Even a failed retry may have run, and a corrected failure brings its past along.
            acted = {f for a in actions if a.kind == kind for f in a.failures}
            due = [failure for failure in store.times(name, since) if failure not in acted]
            if len(due) >= (1 if kind == "retry" else burst.failures):
                actions.append(
                    _record(session, name, kind, PIPELINE, state="pending", failures=due)
                )
    return [action for action in actions if action.state in bursts.UNFINISHED]


def decide(session: Session, name: str, kind: Choice, by: str, seen: int | None = None) -> Action:
    """`seen` is the number of decisions on the page, so that two clicks give one action."""
    settings = session.config.fast_lane
    with session.working_on(LOCK):
        history = clusters.standing(session, name).actions
        since = [] if seen is None else [a for a in history[seen:] if a.kind != "correct"]
        if since and since[-1].kind == kind:
            return since[-1]
        if since:
            raise RsiError(
                f"Nothing was done: since you loaded the page, {since[-1].by} has decided on "
                f"{since[-1].kind!r}. Look again, and then decide."
            )
        if kind not in ("retry", "dispatch"):
            return _record(session, name, kind, _person(by))
        if not getattr(settings, kind):
            raise RsiError(f"Nothing says how to {kind}. Set triage.{kind} in agent.yaml.")
        if kind == "dispatch":
            if any(action.kind == kind and bursts.is_open(action) for action in history):
                raise RsiError("It has a dispatch under way, or a pull request that is open.")
            return _record(session, name, kind, _person(by), state="pending")
        if not (due := unretried(session, name)):
            hours = f"{settings.burst.hours:g} hours"
            raise RsiError(f"No failure of the last {hours} is left to retry.")
        return _record(session, name, kind, _person(by), state="pending", failures=due)


def correct(
    session: Session, failure_id: str, cause: str, by: str, page: str = "", seen: int | None = None
) -> Action:
    """The failure leaves its cluster, and becomes a case for `rsi triage test`.

    `page` is the cluster whose page showed it, with `seen` decisions.
    """
    causes = [*session.config.fast_lane.causes, UNKNOWN]
    if cause not in causes:
        raise RsiError(f"There is no cause {one_line(cause)}. Choose from {', '.join(causes)}.")
    with session.working_on(LOCK):
        if not (failure := session.failures.get(failure_id)):
            raise RsiError(f"No failure has the id {one_line(failure_id)}. Check it.")
        history = [] if seen is None else clusters.histories(session.actions.all())[page][seen:]
        if since := [a for a in history if a.kind == "correct" and failure.id in a.failures]:
            if failure.cause == cause:
                return since[-1]
            raise RsiError(
                f"Nothing was done: since you loaded the page, {since[-1].by} has changed that "
                f"label to {failure.cause}."
            )
        outcome, person = f"From {failure.cause or 'no label'} to {cause}.", _person(by)
        cluster = failure.cluster if cause == failure.cause else None
        session.failures.change(failure.but(corrected=cause, cluster=cluster))
        return _record(
            session,
            failure.cluster or "",
            "correct",
            person,
            outcome=outcome,
            failures=[failure.id],
        )


def told_of_correction(session: Session, action: Action) -> str:
    """Grouping may call a model, so it is left to a run."""
    failure = session.failures.get(action.failures[0])
    waits = " It is in no cluster until the sensor or `rsi triage label` has grouped it."
    return f"{action.outcome} It is now a test case.{'' if failure and failure.cluster else waits}"


def unretried(session: Session, name: str) -> list[str]:
    since = datetime.now(UTC) - timedelta(hours=session.config.fast_lane.burst.hours)
    retries = (a for a in session.actions.all() if a.kind == "retry" and a.state != "failed")
    done = {failure for action in retries for failure in action.failures}
    return [failure for failure in session.failures.times(name, since) if failure not in done]


def is_time_to_follow(session: Session) -> bool:
    last = datetime.fromtimestamp(session.marks.get(FOLLOWED) or 0, UTC)
    return datetime.now(UTC) > last + FOLLOW_EVERY and bool(_proposed(session))


def follow(session: Session) -> None:
    """Notes which pull requests a person has merged or closed."""
    session.marks.set(FOLLOWED, datetime.now(UTC).timestamp())
    for action in _proposed(session):
        assert action.proposal
        state = hosts.of_repository(session.agent, session.home).state_of(action.proposal)
        with session.working_on(LOCK):
            if state != "open" and session.actions.get(action.id) == action:
                if state == "merged":
                    merged = f"Merged: {action.proposal.location}"
                    _record(session, action.cluster, "fixed", PIPELINE, outcome=merged)
                session.actions.save(action.but(proposal=action.proposal.but(state=state)))


def _proposed(session: Session) -> list[Action]:
    return [a for a in session.actions.all() if a.proposal and a.proposal.state == "open"]


def _person(name: str) -> str:
    if (name := one_line(name, 80)) in ("", PIPELINE):
        raise RsiError("A decision is recorded with who made it. Give your name.")
    return name


def _record(session: Session, cluster: str, kind: Kind, by: str, **more: Any) -> Action:
    now = datetime.now(UTC)
    name = digest(session.agent.name, cluster, kind, now, length=12)
    return session.actions.save(
        Action(id=name, cluster=cluster, kind=kind, by=by, time=now, **more)
    )
