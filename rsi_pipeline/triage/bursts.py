"""When a cluster is acted on without a person."""

from datetime import datetime, timedelta

from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core.failures import PIPELINE, Action, Cluster, Kind

UNFINISHED = ("pending", "running", "pushed")


def kind_for(cluster: Cluster, settings: Triage) -> Kind | None:
    """What a burst sets off. Nothing for UNKNOWN, or for a cause that is not listed."""
    cause = settings.causes.get(cluster.cause)
    if not cause or cause.action == "none":
        return None
    return None if cause.action == "dispatch" and not settings.dispatch else cause.action


def is_dismissed(history: list[Action]) -> bool:
    return [a.kind for a in history if a.kind in ("dismiss", "restore")][-1:] == ["dismiss"]


def is_open(action: Action) -> bool:
    return action.state in UNFINISHED or bool(action.proposal and action.proposal.state == "open")


def fixes(history: list[Action], settings: Triage) -> list[datetime]:
    """When each fix went live: at once if a person said so, or `deploy_hours` after a merge."""
    deploy = timedelta(hours=settings.deploy_hours)
    return [a.time + deploy * (a.by == PIPELINE) for a in history if a.kind == "fixed"]


def counted_from(
    kind: Kind, history: list[Action], settings: Triage, now: datetime
) -> datetime | None:
    """From when a cluster's failures count towards a burst. None while no action may start."""
    window = now - timedelta(hours=settings.burst.hours)
    fixed = fixes(history, settings)[-1:]
    earlier = [action for action in history if action.kind == kind]
    if is_dismissed(history) or any(action.state in UNFINISHED for action in earlier):
        return None
    if kind == "retry" and settings.retry:
        own = [a.time for a in earlier if a.by == PIPELINE and a.time > window]
        pause = timedelta(minutes=settings.retry.wait_minutes)
        if len(own) >= settings.retry.limit or (own and now < own[-1] + pause):
            return None
    elif earlier:
        last = earlier[-1]
        is_cooling = now < last.time + timedelta(hours=settings.cooldown_hours)
        if not (fixed and fixed[0] > last.time) and (is_cooling or is_open(last)):
            return None
        window = max(window, last.time)
    return max([window, *fixed])
