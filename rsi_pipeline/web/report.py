"""The read-only pages as one file, which loads nothing and runs nothing."""

from datetime import UTC, datetime

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.store import Store
from rsi_pipeline.web import contents
from rsi_pipeline.web.render import render

MOST_ISSUES, MOST_TRIALS = 50, 20


def report_of(agent: Agent, store: Store) -> str:
    board, trials = contents.scorecard(agent, store), contents.trials(store)
    card, diagnoses = board["card"], contents.diagnoses_by_issue(store)
    issues = {
        issue.id: contents.issue(store, board, issue.id, diagnoses[issue.id])
        for issue in card.issues[:MOST_ISSUES]
    }
    shown = {
        t.candidate.id: contents.trial(agent, store, t) for t in trials["trials"][:MOST_TRIALS]
    }

    def link(page: str, name: str = "", **_: str) -> str | None:
        return f"#{page}-{name}" if name in issues or name in shown else None

    def parts(template: str, *values: contents.Values) -> list[str]:
        return [render(template, link=link, **each) for each in values]

    sections = {
        "Scorecard": parts("scorecard", board | {"most": None}),
        "Slope": parts("slope", contents.slope(agent, store)),
        "Proposals": parts("trials", trials) + parts("trial", *shown.values()),
        "Agreement": parts("agreement", contents.agreement(agent, store)),
        "Issues": parts("issue", *issues.values()),
    }
    return render("report", agent=agent.name, sections=sections, now=datetime.now(UTC))
