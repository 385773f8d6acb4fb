"""Carries an action out, once: a dispatch, a retry, or a hand-over to the next round."""

import json
import os
from typing import TYPE_CHECKING

from rsi_pipeline._util import commands
from rsi_pipeline._util.commands import CommandFailed
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline._util.rest import call_webhook
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.triage import Triage
from rsi_pipeline.core import markdown
from rsi_pipeline.core.failures import Action, Failure
from rsi_pipeline.core.records import Diagnosis, Issue, Trace, Try
from rsi_pipeline.core.weeks import week_of
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.coding_agent import written
from rsi_pipeline.loop.publish import descriptions, hosts
from rsi_pipeline.loop.publish.hosts.host import Draft
from rsi_pipeline.loop.validate.gate import SMALLEST_GAIN
from rsi_pipeline.store import Store
from rsi_pipeline.triage import clusters
from rsi_pipeline.triage.clusters import Standing

if TYPE_CHECKING:  # it brings in DSPy
    from rsi_pipeline.loop.optimize.examiner import Examiner

EXAMPLES, MOST_HANDED_OVER = 3, 200
UNTESTED = "**This change is untested.** A coding agent wrote it, so review it as a stranger's.\n"
INTERRUPTED = "It was interrupted, and is not started again by itself."


def carry_out(examiner: "Examiner", action_id: str) -> Action:
    """Safe to call again: only a pull request for a pushed branch is tried twice."""
    agent, store = examiner.agent, examiner.store
    with store.working_on("triage", lock=f"action {action_id}"):
        if not (action := store.actions.get(action_id)):
            raise RsiError(f"No action has the id {one_line(action_id)}.")
        if action.state == "pending":
            action = _start(examiner, store.actions.save(action.but(state="running")))
        elif action.state == "running":  # we hold the lock, so the process that ran it has died
            is_pushed = action.kind == "dispatch" and _is_pushed(agent, store, action)
            action = action.but(state="pushed" if is_pushed else "failed", outcome=INTERRUPTED)
        if store.actions.save(action).state != "pushed":
            return action
        host = hosts.of_repository(agent, store.home)
        proposal = host.open_draft(_draft(agent, store, action))
        outcome = f"Proposed at {proposal.location}"
        return store.actions.save(action.but(state="done", outcome=outcome, proposal=proposal))


def brief(settings: Triage, store: Store, standing: Standing) -> str:
    cause = settings.causes.get(standing.cause)
    return markdown.render(
        "brief",
        cluster=standing,
        meaning=cause.ask if cause else "",
        hours=settings.burst.hours,
        examples=clusters.shown(store, standing.id, EXAMPLES),
    )


def _start(examiner: "Examiner", action: Action) -> Action:
    agent, store = examiner.agent, examiner.store
    try:
        standing = clusters.standing(agent.config.require_triage(), store, action.cluster)
        if action.kind == "prompt":
            return _hand_to_round(agent, store, examiner.judge, action, standing)
        if action.kind == "dispatch":
            return _dispatch(examiner, action, standing)
        return _retry(agent, store, action, standing)
    except CommandFailed as error:
        return action.but(state="failed", outcome=store.redactor.text(str(error)))
    except RsiError as error:
        return action.but(state="failed", outcome=str(error))


def _dispatch(examiner: "Examiner", action: Action, standing: Standing) -> Action:
    agent, store = examiner.agent, examiner.store
    triage = agent.config.require_triage()
    if not (settings := triage.dispatch):
        raise RsiError("triage.dispatch has left agent.yaml.")
    text = brief(triage, store, standing)
    if settings.webhook_env:
        about = standing.model_dump(mode="json", exclude={"actions", "status", "suggestion"})
        body = {"event": "dispatch", "agent": agent.name, "cluster": about, "brief": text}
        call_webhook(settings.webhook_env, action.id, body | {"id": action.id})
        return action.but(state="done", outcome="The webhook took the brief.")
    draft = _draft(agent, store, action)
    # Few traces show a burst, so the gate asks only whether the change harms the rest.
    margin = max(agent.config.gate.harm_margin, SMALLEST_GAIN)
    asked = Try(number=0, aim=[], not_worse=margin, answers=f"{standing.cause} failures")
    with written(agent, store.home, settings, draft.branch, draft.title, text) as change:
        trial = examiner.push_unless_rejected(change, settings.env, asked)
    return action.but(state="pushed", trial_id=trial.candidate.id)


def _draft(agent: Agent, store: Store, action: Action) -> Draft:
    """The pull request. Its only untrusted text is the site's name, which is quoted as code."""
    settings = agent.config.require_triage()
    standing = clusters.standing(settings, store, action.cluster)
    trial = store.tests.trial(action.trial_id)
    verdict = descriptions.of(agent, store, trial).whole if trial else UNTESTED
    return Draft(
        branch=hosts.branch_for(agent, f"fix-{action.id}"),
        title=f"Mend {standing.cause} failures of {agent.name} (cluster {standing.id})",
        description=f"{verdict}\n" + markdown.render("fix", cluster=standing, settings=settings),
    )


def _is_pushed(agent: Agent, store: Store, action: Action) -> bool:
    settings = agent.config.require_triage().dispatch
    if not (settings and settings.command):
        return False
    remote = hosts.of_repository(agent, store.home).remote()
    branch = f"refs/heads/{_draft(agent, store, action).branch}"
    return bool(git(store.home, "ls-remote", "--", remote.url, branch, secret=remote.header))


def _retry(agent: Agent, store: Store, action: Action, standing: Standing) -> Action:
    if not (settings := agent.config.require_triage().retry):
        raise RsiError("triage.retry has left agent.yaml.")
    jobs = {failure.key or failure.id: failure for failure in _failures(store, action)}
    failures = [failure.model_dump(include={"id", "key", "subject"}) for failure in jobs.values()]
    body = {"event": "retry", "id": action.id, "agent": agent.name, "failures": failures}
    body |= {"cause": standing.cause, "site": standing.site}
    if settings.webhook_env:
        call_webhook(settings.webhook_env, action.id, body)
    else:
        os.environ["RSI_HOME"] = str(store.home)  # the command runs in another folder
        folder, seconds = agent.folder, settings.timeout_seconds
        command, given = settings.command or [], json.dumps(body)
        commands.run("retry", command, folder, given, seconds, settings.env)
    return action.but(state="done", outcome=f"Retried {count(len(failures), 'job')}.")


def _hand_to_round(
    agent: Agent, store: Store, judge: Judge, action: Action, standing: Standing
) -> Action:
    """The cluster becomes an issue, and its failures the traces that show it."""
    import_traces(agent, store)  # a recorded run is the better trace
    failures = _failures(store, action)[-MOST_HANDED_OVER:]
    stored = store.traces.by_id([failure.trace_id for failure in failures])
    made = {f.id: stored.get(f.trace_id) or _trace_of(f) for f in failures}
    if not (traces := {name: trace for name, trace in made.items() if trace.input is not None}):
        raise RsiError("No failure has an input to run again. Pass `input` to `watch`.")
    store.traces.add(list(traces.values()))
    # They were picked for failing, and people read them, so none may be held out.
    store.traces.move_to_train({trace.subject for trace in traces.values()})

    cause, rubric = agent.config.require_triage().causes.get(standing.cause), agent.rubric
    dimension = rubric.dimension(rubric.names(cause.dimension if cause else None)[0])
    issue = Issue(
        id=standing.id,
        dimension=dimension.name,
        cause="prompt",
        component=dimension.component or next(iter(agent.config.prompts)),
        title=one_line(standing.description, 120),
        summary=standing.description,
    )
    store.findings.add_issues([issue])
    low = 0
    for failure in (each for each in failures if each.id in traces):
        trace, label = traces[failure.id], failure.label
        if (score := judge.score(trace, dimension)).low:
            store.findings.save_scores(week_of(trace.time or failure.time), [score])
            diagnosis = Diagnosis(
                **score.model_dump(include={"trace_id", "dimension", "judge"}),
                **issue.model_dump(include={"cause", "component"}),
                sentence=label.description if label else standing.description,
                issue_id=issue.id,
            )
            store.findings.save_diagnoses([diagnosis])
            low += 1
    outcome = f"The issue {issue.id} has {count(low, 'more trace')}, for the next round."
    return action.but(state="done", outcome=outcome)


def _trace_of(failure: Failure) -> Trace:
    name = failure.trace_id or failure.id
    about = failure.model_dump(include={"input", "error", "time"})
    return Trace(id=name, subject=failure.subject or name, **about)


def _failures(store: Store, action: Action) -> list[Failure]:
    return list(filter(None, map(store.failures.get, action.failures)))
