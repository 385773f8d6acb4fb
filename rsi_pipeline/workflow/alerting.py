"""Tells each webhook of each event once. One that is down is told later."""

import html
import time
from dataclasses import dataclass

from rsi_pipeline.config.alerts import Event
from rsi_pipeline.errors import RsiError
from rsi_pipeline.rest import call_webhook
from rsi_pipeline.text import digest, one_line
from rsi_pipeline.workflow import proposals
from rsi_pipeline.workflow.session import Session

SENDING_SECONDS = 25  # Dagster gives a sensor 60


@dataclass(frozen=True)
class Alert:
    event: Event
    about: str  # one alert for each
    text: str
    url: str | None = None
    hours: float = 0  # for what is overdue: by how many


def proposed(session: Session) -> list[Alert]:
    found = [t.proposal for t in proposals.all_trials(session)]
    found += [action.proposal for action in session.actions.all()]
    return [
        Alert("proposal", p.location, f"A proposal awaits a person: {p.location}", p.location)
        for p in found
        if p and p.state == "open"
    ]


def send(session: Session, alerts: list[Alert]) -> list[dict[str, str | None]]:
    """Gives what was sent. Raises, after trying the others, if a webhook is down."""
    sent, fault, until = [], None, time.monotonic() + SENDING_SECONDS
    with session.working_on("alerts"):
        for hook in session.config.alerts:
            for alert in alerts:
                name = digest(session.agent.name, hook.webhook_env, alert.event, alert.about)
                is_early = alert.event == "run_overdue" and alert.hours < hook.overdue_hours
                if alert.event not in hook.events or is_early or session.marks.get(f"alert {name}"):
                    continue
                if time.monotonic() > until:
                    break
                # Slack reads <...> as a mention or a link.
                text = html.escape(one_line(f"{session.agent.name}: {alert.text}", 1000), False)
                body = {"event": alert.event, "id": name, "agent": session.agent.name}
                try:
                    call_webhook(
                        hook.webhook_env, name, told := body | {"text": text, "url": alert.url}
                    )
                except RsiError as error:
                    fault = error
                    break
                session.marks.set(f"alert {name}", time.time())
                sent.append(told)
    if fault:
        raise fault
    return sent
