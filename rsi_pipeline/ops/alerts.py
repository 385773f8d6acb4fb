"""Tells each webhook of each event once. One that is down is told later."""

import html
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import call_webhook, webhook_address
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.config.agent import Agent, load_agent, unloaded_agent
from rsi_pipeline.config.team import Alerts, Event
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store, agents
from rsi_pipeline.store.database import open_database
from rsi_pipeline.store.marks import Marks

SENDING_SECONDS = 25  # Dagster gives a sensor 60
HOOKS = "webhooks"  # a mark that holds their settings, for when agent.yaml cannot be read
Sent = dict[str, str | None]


@dataclass(frozen=True)
class Alert:
    event: Event | Literal["test"]
    about: str  # alerts with the same event and `about` are sent only once
    text: str
    url: str | None = None
    hours: float = 0  # for what is overdue: by how many


def proposed(store: Store) -> list[Alert]:
    found = [t.proposal for t in proposals.all_trials(store)]
    found += [each.proposal for each in store.actions.all()]
    found += [each.proposal for each in store.marks.code_fixes()]
    return [
        Alert("proposal", p.location, f"A proposal awaits a person: {p.location}", p.location)
        for p in found
        if p and p.state == "open"
    ]


def load_or_tell(folder: Path) -> Agent:
    """An agent whose files no longer load is reported to the webhooks that it last had."""
    try:
        return load_agent(folder)
    except RsiError as error:
        for known in last_known(folder.resolve()):
            with Session(known) as session:
                send(session.agent, session.store, [_cannot_run(error)])
        raise


def last_known(folder: Path) -> list[Agent]:
    """The agents that the store has for this folder, with only their names and webhooks."""
    with open_database() as database:
        return [
            unloaded_agent(folder, name=name, alerts=Marks(database, name).get(HOOKS) or [])
            for name, own in agents.folders(database).items()
            if own == folder
        ]


def send(agent: Agent, store: Store, alerts: list[Alert]) -> list[Sent]:
    """Gives what was sent. Raises, after trying the others, if a webhook is down or unset."""
    sent, fault, until = [], None, time.monotonic() + SENDING_SECONDS
    with store.working_on("alerts"):
        hooks = [hook.model_dump() for hook in agent.config.alerts]
        if hooks != (store.marks.get(HOOKS) or []):
            store.marks.set(HOOKS, hooks)
        for hook in agent.config.alerts:
            try:
                webhook_address(hook.webhook_env)  # raises if unset, even with nothing to send
                for alert in alerts:
                    body = _body(agent, hook, alert)
                    is_new = _is_due(hook, alert) and not store.marks.get(f"alert {body['id']}")
                    if is_new and time.monotonic() < until:
                        sent.append(_post(hook, body))
                        store.marks.set(f"alert {body['id']}", time.time())
            except RsiError as error:
                fault = error
    if fault:
        raise fault
    return sent


def tell_without_the_store(agent: Agent, error: RsiError) -> None:
    """Reports that the store is down. That cannot be noted there, so it is sent every time."""
    alert = _cannot_run(error)
    for hook in agent.config.alerts:
        if _is_due(hook, alert):
            with suppress(RsiError):  # the store's failure is the one to report
                _post(hook, _body(agent, hook, alert))


def try_webhooks(agent: Agent) -> list[Sent]:
    """Raises, after trying them all, with each one's fault."""
    alert = Alert("test", uuid.uuid4().hex, "This is a test of the webhook.")
    sent, faults = [], []
    for hook in agent.config.alerts:
        try:
            sent.append(_post(hook, _body(agent, hook, alert)))
        except RsiError as error:
            faults.append(str(error))
    if faults:
        raise RsiError(" ".join(faults))
    return sent


def _cannot_run(error: RsiError) -> Alert:
    return Alert("run_failed", f"cannot run {datetime.now(UTC).date()}", f"It cannot run. {error}")


def _is_due(hook: Alerts, alert: Alert) -> bool:
    is_early = alert.event == "run_overdue" and alert.hours < hook.overdue_hours
    return alert.event in hook.events and not is_early


def _body(agent: Agent, hook: Alerts, alert: Alert) -> Sent:
    return {
        "event": alert.event,
        "id": digest(agent.name, hook.webhook_env, alert.event, alert.about),
        "agent": agent.name,
        # Slack reads <...> as a mention or a link.
        "text": html.escape(one_line(f"{agent.name}: {alert.text}", 1000), quote=False),
        "url": alert.url,
    }


def _post(hook: Alerts, body: Sent) -> Sent:
    call_webhook(hook.webhook_env, str(body["id"]), body)
    return body
