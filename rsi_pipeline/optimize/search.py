"""Runs GEPA, an iteration for each top issue: write rules, race them, keep what helps on dev."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gepa

from rsi_pipeline.config import Search
from rsi_pipeline.errors import BadReply, CallFailed, RsiError
from rsi_pipeline.judge.scoring import Judge
from rsi_pipeline.optimize.adapter import PROMPT, Adapter
from rsi_pipeline.optimize.guards import Guards
from rsi_pipeline.optimize.proposer import write_rule
from rsi_pipeline.progress import say
from rsi_pipeline.prompts import with_rule
from rsi_pipeline.records import Attempt, Issue, Rule, Trace
from rsi_pipeline.text import count

CHECK_SHARE = 4  # one row in this many is not from the issue, to show what a rule breaks


@dataclass(frozen=True)
class Target:
    issue: Issue
    subjects: int
    rows: list[Trace]  # training traces that show the issue


@dataclass(frozen=True)
class Found:
    reason: str
    attempts: list[Attempt]
    prompt: str
    rules: list[Rule]
    dev_before: float
    dev_after: float


def require_budget(rollouts: int, settings: Search, train_rows: int, dev_rows: int) -> None:
    least = dev_rows + _iteration_cost(settings, train_rows, dev_rows)
    if rollouts < least:
        raise RsiError(
            f"budget.rollouts is {rollouts}, too few to try one edit on {dev_rows} dev rows. "
            f"The smallest budget that works is {least}."
        )


def _iteration_cost(settings: Search, train_rows: int, dev_rows: int) -> int:
    return min(settings.train_rows, train_rows) * (1 + settings.wordings) + dev_rows


@dataclass
class Searcher:
    """One search. Its public methods, apart from `run`, are the hooks that GEPA calls."""

    adapter: Adapter
    judge: Judge
    guards: Guards
    settings: Search
    rollouts: int
    targets: list[Target]
    train: list[Trace]
    dev: list[Trace]
    scope: str
    _turn: int = -1
    _failure: Exception | None = None
    _rules: dict[str, list[Rule]] = field(default_factory=dict)  # what each prompt has added
    _attempts: list[Attempt] = field(default_factory=list)

    def run(self, baseline: str) -> Found:
        require_budget(self.rollouts, self.settings, len(self.train), len(self.dev))
        self._rules[baseline] = []
        result: gepa.GEPAResult = gepa.optimize(
            seed_candidate={PROMPT: baseline},
            trainset=self.train,
            valset=self.dev,
            adapter=self.adapter,  # type: ignore[arg-type]
            custom_candidate_proposer=self.propose,
            batch_sampler=self,
            candidate_selection_strategy="current_best",
            stop_callbacks=self.should_stop,  # type: ignore[arg-type]
            logger=self,
        )
        if self._failure:
            raise self._failure
        # The first of equals wins, so a rule that earns nothing on dev is dropped.
        tried = [candidate[PROMPT] for candidate in result.candidates]
        best = max(tried, key=lambda prompt: round(self.adapter.mean(prompt, self.dev), 9))
        kept = {(rule.issue.id, rule.text) for rule in self._rules[best]}
        attempts = [self._settled(attempt, kept, tried[1:]) for attempt in self._attempts]
        before, after = (self.adapter.mean(prompt, self.dev) for prompt in (baseline, best))
        subjects = count(len(self.dev), "dev subject")
        reason = f"On {subjects}, quality went from {before * 100:.0f} to {after * 100:.0f}."
        reason = reason if kept else self._why_nothing(baseline)
        return Found(reason, attempts, best, self._rules[best], before, after)

    def should_stop(self, state: Any) -> bool:
        # GEPA checks its own budget only after an iteration has overrun it.
        cost = _iteration_cost(self.settings, len(self.train), len(self.dev))
        no_room = len(self.adapter.results) + cost > self.rollouts
        return bool(self._failure) or no_room or self._turn + 1 == len(self.targets)

    def next_minibatch_ids(self, loader: Any, state: Any) -> list[int]:
        self._turn += 1
        target, size = self.targets[self._turn], self.settings.train_rows
        say(f"Writing rules for: {target.issue.title}")
        shows_issue = {row.id for row in target.rows}
        aimed = [n for n, row in enumerate(self.train) if row.id in shows_issue]
        others = [n for n, row in enumerate(self.train) if row.id not in shows_issue]
        checks = min(size // CHECK_SHARE, len(others))
        return (aimed[: size - checks] + others)[:size]

    def propose(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        try:
            winner = self._race(
                candidate[PROMPT], [r["result"] for r in reflective_dataset[PROMPT]]
            )
        except Exception as error:  # GEPA would swallow it, and an outage would read as "no edit"
            self._failure, winner = error, None
        return {PROMPT: winner} if winner else {}

    def log(self, message: str) -> None:
        """GEPA's log repeats whole prompts; the attempts are reported instead."""

    def _race(self, parent: str, results: list[Any]) -> str | None:
        target = self.targets[self._turn]
        issue, rows = target.issue, [result.asked for result in results]
        dimension = self.judge.rubric.dimension(issue.dimension)
        failures = [
            r
            for r in results
            if r.asked in target.rows and r.scores and r.scores[dimension.name].low
        ]
        if not failures:
            return None

        def note(outcome: Any, detail: str, text: str = "") -> None:
            self._attempts.append(
                Attempt(issue_id=issue.id, text=text, outcome=outcome, detail=detail)
            )

        def write(sample: int) -> str | Exception:
            try:
                gateway = self.judge.gateway
                return write_rule(gateway, parent, issue, dimension, failures, sample, self.scope)
            except (BadReply, CallFailed) as error:
                return error

        entrants: dict[str, str] = {}
        for text in self.judge.gateway.map(write, range(self.settings.wordings), "Writing rules"):
            if isinstance(text, Exception) or not text:
                note("failed", str(text) or "the rule is empty")
            elif refusal := self.guards.refusal(with_rule(parent, text)):
                note("refused", refusal)  # without its text, which may hold a user's data
            else:
                entrants[with_rule(parent, text)] = text

        self.adapter.run(list(entrants), rows)
        before = self.adapter.mean(parent, rows)
        for prompt, text in entrants.items():
            rule = Rule(text=text, issue=issue, subjects=target.subjects)
            self._rules[prompt] = [*self._rules[parent], rule]
            after = self.adapter.mean(prompt, rows)
            note(
                "lost",
                f"{before * 100:.0f} to {after * 100:.0f} on {count(len(rows), 'training row')}",
                text,
            )
        return max(entrants, key=lambda p: (self.adapter.mean(p, rows), -len(p)), default=None)

    def _settled(self, attempt: Attempt, kept: set[tuple[str, str]], on_dev: list[str]) -> Attempt:
        for prompt in on_dev:
            if (
                rule := self._rules[prompt][-1]
            ).issue.id == attempt.issue_id and rule.text == attempt.text:
                score = self.adapter.mean(prompt, self.dev)
                attempt = attempt.but(detail=f"{attempt.detail}; {score * 100:.0f} on dev")
        return attempt.but(outcome="kept") if (attempt.issue_id, attempt.text) in kept else attempt

    def _why_nothing(self, baseline: str) -> str:
        results = self.adapter.results
        if not any(results[baseline, row.id].values for row in self.dev):
            return "No dev row could be scored, so no edit could be measured."
        if not self._attempts:
            return "Today's prompt no longer fails on the training traces of the top issues."
        edited = [
            (r, results.get((baseline, row))) for (p, row), r in results.items() if p != baseline
        ]
        if not edited:
            details = "; ".join(dict.fromkeys(attempt.detail for attempt in self._attempts))
            return f"All {len(self._attempts)} proposed rules failed or were refused: {details}."
        if all(
            new.rollout and old and old.rollout and new.rollout.output == old.rollout.output
            for new, old in edited
        ):
            return (
                "No edit changed any of the agent's outputs. "
                "The edits have no effect, or the runner ignores the prompt that it is given."
            )
        return "No edit did better than today's prompt on both the training and the dev rows."
