"""The first page. For each agent: is it getting better, what is wrong, and what waits for me?"""

import os
from typing import NamedTuple

from flask import current_app, url_for

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count
from rsi_pipeline.config.agent import Agent, load_agent
from rsi_pipeline.loop.diagnose.scorecard import Scorecard, scorecard_of
from rsi_pipeline.loop.follow.comparable import comparable
from rsi_pipeline.reviews import agreement, answers
from rsi_pipeline.session import Session
from rsi_pipeline.store import Store
from rsi_pipeline.triage.clusters import board
from rsi_pipeline.web.contents import Values
from rsi_pipeline.web.shell import page

TOP_ISSUES = 3


class Task(NamedTuple):
    text: str
    view: str
    name: str | None = None


def overview() -> str:
    found = {}
    for name, folder in current_app.config["AGENTS"].items():
        try:
            with Session(load_agent(folder, os.environ.get("RSI_MODEL"))) as run:
                found[name] = _summary(run.agent, run.store)
        except RsiError as error:  # one agent's fault hides no other agent
            found[name] = {"error": str(error)}
    return page("Agents", "overview", summaries=found, url_for=url_for)


def _summary(agent: Agent, store: Store) -> Values:
    card, alike = scorecard_of(agent, store), comparable(agent.rubric, store).weeks
    weeks = [week for week in card.weeks if week.interval and week.week in alike]
    return {
        "card": card,
        "weeks": weeks,
        "direction": _direction(weeks[0].interval, weeks[-1].interval) if weeks[1:] else None,
        "issues": [i for i in card.issues if i.status != "gone" and not i.is_other][:TOP_ISSUES],
        "tasks": _tasks(agent, store, card),
    }


def _direction(then: tuple[float, float] | None, now: tuple[float, float] | None) -> str:
    """A change is named only if the two intervals do not overlap."""
    assert then and now
    return "Better" if now[0] > then[1] else "Worse" if now[1] < then[0] else "No clear change"


def _tasks(agent: Agent, store: Store, card: Scorecard) -> list[Task]:
    tasks = []
    for trial in (*store.rounds.trials(), *store.judge_rounds.trials(), *store.tests.trials()):
        candidate = trial.candidate
        if trial.is_pending and (trial.proposal or not candidate.tried):
            what = "a revert" if candidate.reverts else f"an edit for {', '.join(candidate.aim)}"
            tasks.append(Task(f"Merge or close {what}", "pages.trial", candidate.id))
    tasks += [Task(f"Add to the rubric: {gap.title}", "pages.scorecard") for gap in card.gaps]
    flagged = sorted(agreement.flagged(agent, store))
    tasks += [Task(f"People dispute the judge of {name}", "pages.agreement") for name in flagged]
    if waiting := answers.waiting(agent.rubric, store):
        tasks.append(Task(f"Review {count(len(waiting), 'score')}", "reviews.review"))
    if agent.config.has_triage:
        clusters = board(agent.config.require_triage(), store).clusters
        if due := sum(each.status == "pull request open" for each in clusters):
            tasks.append(
                Task(f"Merge or close {count(due, 'change')} for failures", "triage.triage")
            )
    return tasks
