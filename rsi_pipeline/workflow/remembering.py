"""Gathers L2's memory from the store."""

from datetime import date

from rsi_pipeline.config import load_agent
from rsi_pipeline.diagnose import memory
from rsi_pipeline.diagnose.memory import RECENT_WEEKS, REMEMBERED, Memory, Note
from rsi_pipeline.errors import RsiError
from rsi_pipeline.store import agents
from rsi_pipeline.store.findings import Findings
from rsi_pipeline.subjects import split_of
from rsi_pipeline.weeks import WEEK
from rsi_pipeline.workflow.session import Session

NOT_SHARED = ("judge", "rubric")  # they are about one agent's rules


def memories(session: Session, week: date, dimensions: set[str]) -> dict[str, Memory]:
    if not dimensions:
        return {}
    findings, since = session.findings, week - RECENT_WEEKS * WEEK
    issues, team = {issue.id: issue for issue in findings.issues()}, _team(session, week)
    old = [(issues[name], last, n) for name, last, n in session.totals.issues_before(since)]

    def of(name: str) -> Memory:
        latest = [(when, d) for when, _, d in findings.latest(week, REMEMBERED, name)]
        recent = [(when, d) for when, d in latest if d.issue_id and when >= since]
        own = memory.past(recent, [entry for entry in old if entry[0].dimension == name])
        this_run = [(when, d) for when, d in latest if not d.issue_id]  # labels come at its end
        return Memory(session.embed, session.config.memory.max_tokens, week, own, team, this_run)

    return {name: of(name) for name in dimensions}


def _team(session: Session, week: date) -> list[Note]:
    """One person may use two agents, so nothing of a subject who is held out here is taken."""
    team, found = session.config.memory.team, []
    for name, folder in agents.folders(session.database).items() if team else ():
        try:
            other = load_agent(folder).config
        except RsiError:  # one that cannot be read has not opted in
            continue
        if name != session.agent.name and (other.name, other.memory.team) == (name, team):
            found += [
                (when, diagnosis.but(sentence=session.redactor.text(diagnosis.sentence)))
                for when, subject, diagnosis in Findings(session.database, name).latest(
                    week, REMEMBERED
                )
                if split_of(subject) != "heldout" and diagnosis.cause not in NOT_SHARED
            ]
    return memory.notes_of(found)
