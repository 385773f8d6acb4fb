"""Opens a proposal for an accepted candidate, and follows what a person does with it."""

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Candidate, Change, Trial
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.publish import descriptions, hosts
from rsi_pipeline.loop.publish.hosts.host import Host, Submission
from rsi_pipeline.loop.publish.hosts.tools import WithTools
from rsi_pipeline.loop.validate import retire
from rsi_pipeline.loop.validate.orphans import why_held
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store
from rsi_pipeline.store.rounds import Rounds


def all_trials(store: Store) -> list[Trial]:
    """The trials of the agent, and then those of its judges."""
    return store.rounds.trials() + store.judge_rounds.trials()


def awaiting(store: Store) -> list[str]:
    return store.rounds.awaiting_proposal() + store.judge_rounds.awaiting_proposal()


def pending(rounds: Rounds) -> str | None:
    """Where a person finds the edit that waits for them."""
    for trial in rounds.trials():
        if trial.is_pending:
            return (trial.proposal and trial.proposal.branch) or f"candidate {trial.candidate.id}"
    return None


def refresh(agent: Agent, store: Store, program: Program) -> None:
    """Records which open proposals people have merged or closed, and reloads the baseline."""
    states = [
        (trial, _host(agent, store, trial.candidate).state(trial.candidate, trial.proposal))
        for trial in all_trials(store)
        if trial.proposal and trial.proposal.state == "open"
    ]
    program.reload_baseline()  # after the states, so that a merge is never missed
    number = program.note_baseline()
    for trial, state in states:
        proposal = trial.proposal and trial.proposal.but(state=state)
        if proposal and state == "merged" and trial.candidate.file == "prompt":
            proposal = proposal.but(merged_in=number)
            store.cases.add(trial.candidate.mended)
            if reverted := trial.candidate.reverts:
                lost = [case for case in store.cases.all() if case.candidate_id == reverted]
                store.cases.save([case.but(retired=True) for case in lost])
        _rounds(store, trial.candidate).save_trial(trial.but(proposal=proposal))
    program.forget_tools()  # a merge may have changed their descriptions


def submission(agent: Agent, store: Store, trial: Trial) -> Submission | None:
    """The pull request of an accepted candidate, and None for any other."""
    candidate, verdict = trial.candidate, trial.verdict
    if not (verdict and verdict.accepted and verdict.gain):
        return None
    title, text = (
        _title(agent.name, candidate, verdict.gain),
        descriptions.of(agent, store, trial).whole,
    )
    return Submission(hosts.branch_for(agent, candidate.id), title[:250], text, candidate)


def propose(
    agent: Agent, store: Store, judge: Judge, program: Program, candidate_id: str | None = None
) -> tuple[Trial | None, str]:
    """Safe to call at any time, for any candidate. Says what it did."""
    with store.working_on("publish", lock="round"):
        candidate_id = candidate_id or next(iter(awaiting(store)), None)
        retire.retire_overruled(agent, store)
        trial = store.rounds.trial(candidate_id) or store.judge_rounds.trial(candidate_id)
        if trial is None or (ready := submission(agent, store, trial)) is None:
            return None, "Nothing was published: only an accepted candidate is proposed."
        if trial.proposal:
            return trial, f"It has a proposal already, which is {trial.proposal.state}."
        refresh(agent, store, program)
        candidate = trial.candidate
        if (held := why_held(agent.rubric, store)) and not candidate.reverts:
            return None, f"Nothing was published. {held}"
        if candidate.file == "prompt":
            setup, aims = retire.setup_of(agent, judge, program), agent.rubric.names()
        else:
            setup, aims = retire.judges_setup(agent.config, judge), candidate.aim
        if candidate.setup != setup:
            retire.retire_changed(_rounds(store, candidate), candidate.baseline, setup, aims)
            return None, "Nothing was published: the judge or the agent has changed since the test."
        others = any(t.proposal and t.proposal.state == "open" for t in all_trials(store))
        if others and not candidate.reverts:  # production is worse until a revert is merged
            return None, "Nothing was published: another proposal is open."
        proposal = _host(agent, store, candidate).propose(ready)
        _rounds(store, candidate).save_trial(trial := trial.but(proposal=proposal))
        if proposal.state == "stale":
            return trial, f"Nothing was published: the {candidate.file} has changed since the test."
        return trial, f"Proposed at {proposal.location}"


def _title(agent: str, candidate: Candidate, change: Change) -> str:
    gain, aim = f"{change.mean * 100:+.0f} points", ", ".join(candidate.aim)
    whose = f"{agent} {candidate.component}".strip()
    parts = ["prompt"] * candidate.changes_prompt + ["tools"] * bool(candidate.rewordings)
    what = " and ".join(parts) or "prompt"
    if candidate.reverts:
        return f"Revert an edit to the {whose} {what}: quality fell in production"
    if candidate.file == "rubric":
        return f"Calibrate the {agent} judge: {gain} of agreement on {aim}"
    return f"Improve the {whose} {what}: {gain} on {aim}"


def _host(agent: Agent, store: Store, candidate: Candidate) -> Host:
    if candidate.file == "rubric":
        return hosts.of_rubric(agent, store.home)
    host = hosts.of_prompts(agent, store.home)
    return WithTools(host, hosts.of_tools(agent, store.home)) if candidate.rewordings else host


def _rounds(store: Store, candidate: Candidate) -> Rounds:
    return store.rounds if candidate.file == "prompt" else store.judge_rounds
