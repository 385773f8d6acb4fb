"""Puts a coding agent's change through the gate, and pushes it unless the gate rejects it."""

from collections.abc import Callable
from dataclasses import dataclass

from rsi_pipeline._util.commands import CommandFailed
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Candidate, Trial, Try, Verdict
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.coding_agent import Written
from rsi_pipeline.loop.validate.changed import Changed
from rsi_pipeline.loop.validate.checkouts import checked_out, in_checkout
from rsi_pipeline.loop.validate.showcase import illustrated
from rsi_pipeline.loop.validate.tries import LONGEST_PATCH, try_change
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import Version
from rsi_pipeline.store import Store

REJECTED = "The gate rejected the change."
# The error itself may quote a trace or a path, and this goes into a pull request.
FAILED = "The agent could not be rerun. `rsi test DIR --ref BRANCH` gives the cause."


@dataclass(frozen=True)
class Examiner:
    """The rubric, the graders and every setting are this agent's, whatever the change says."""

    agent: Agent
    store: Store
    judge: Judge
    plan: Callable[[], Plan]
    start: Callable[[Agent], Program]

    def push_unless_rejected(self, change: Written, variables: list[str], asked: Try) -> Trial:
        """`asked` has the question. The trial is stored, for the pull request and its page."""
        with self.store.working_on("examining"):  # an erasure waits until the examples are stored
            trial = self._stored(change, variables, asked)
        if trial.verdict and trial.verdict.status == "rejected":
            raise CommandFailed(f"{REJECTED} {trial.verdict.reason}")
        change.push()
        return trial

    def _stored(self, change: Written, variables: list[str], asked: Try) -> Trial:
        try:
            trial = self._tested(change, variables, asked)
        except RsiError:
            trial = _untested(change, asked, FAILED)
        tried = trial.candidate.tried
        assert trial.verdict and tried
        if not trial.pairs and trial.is_under_test:
            trial = _untested(change, asked.but(marking=tried.marking), trial.verdict.reason)
        else:
            trial = trial.but(candidate=trial.candidate.but(tried=tried.but(answers=asked.answers)))
        self.store.tests.save_trial(trial)
        return trial

    def _tested(self, change: Written, variables: list[str], asked: Try) -> Trial:
        base, commit = (change.git("rev-parse", name) for name in (change.base, change.branch))
        with checked_out(self.agent, change.repository, base, commit, variables) as branch:
            old, new = (
                self.start(in_checkout(self.agent, c)) for c in (branch.before, branch.after)
            )
            changed, plan = Changed(new.baseline, new, self.start, branch), self.plan()
            question = asked.not_worse, next(iter(asked.aim), "")
            trial = try_change(old.agent, self.store, self.judge, old, plan, changed, *question)
            if not (trial.verdict and trial.verdict.gain) or trial.verdict.status == "rejected":
                return trial
            sides = Version(old.runner, old.baseline), Version(new.runner, new.baseline)
            return illustrated(self.store, self.judge, trial, sides, old.reruns)


def _untested(change: Written, asked: Try, why: str) -> Trial:

    candidate = Candidate(
        id=digest(change.branch, length=12),
        round="",
        baseline="",
        prompt="",
        rules=[],
        patch=change.patch()[:LONGEST_PATCH],
        setup="",
        tried=asked,
    )
    return Trial(candidate=candidate, verdict=Verdict(status="undecided", reason=why))
