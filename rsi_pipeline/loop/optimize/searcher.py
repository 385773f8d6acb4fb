"""Runs GEPA. Each iteration races edits for the top issues, and checks the winners on dev."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import gepa

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline._util.text import count
from rsi_pipeline.config import Budget, Search
from rsi_pipeline.core.records import Attempt, Case, Rule, Trace
from rsi_pipeline.loop.judge.checks import concerns
from rsi_pipeline.loop.optimize.adapter import PROMPT, Adapter
from rsi_pipeline.loop.optimize.proposer import Proposer, Target
from rsi_pipeline.loop.optimize.race import Edit, Sample, applied, race, race_by_code
from rsi_pipeline.loop.optimize.rows import Rows


@dataclass(frozen=True)
class Found:
    reason: str
    attempts: list[Attempt]
    prompt: str
    rules: list[Rule]
    dev_rows: int
    dev_before: float
    dev_after: float
    mended: list[Case]
    broken: list[Case]


def require_budget(rollouts: int, settings: Search, train_rows: int, dev_rows: int) -> None:
    least = 2 * dev_rows + min(settings.train_rows, train_rows) * (1 + settings.wordings)
    if rollouts < least:
        raise RsiError(
            f"budget.rollouts is {rollouts}, too few to try one edit on {dev_rows} dev rows. "
            f"The smallest budget that works is {least}."
        )


@dataclass
class Searcher:
    """One search. Its public methods, apart from `run`, are the hooks that GEPA calls."""

    adapter: Adapter
    proposer: Proposer
    settings: Search
    budget: Budget
    turns: list[list[Target]]  # each holds one issue at most for a dimension
    rows: Rows
    cases_broken: Callable[[str], list[Case]]
    _turn: int = -1
    _failure: Exception | None = None
    _edits: dict[str, list[Edit]] = field(default_factory=dict)  # what made each prompt
    _details: dict[Edit, str] = field(default_factory=dict)

    def run(self, baseline: str, passed_over: Collection[str] = ()) -> Found:
        """`passed_over` are prompts that have had their verdict."""
        self._passed_over = passed_over
        train, dev = self.rows.train, self.rows.dev
        require_budget(self.budget.rollouts, self.settings, len(train), len(dev))
        self._baseline, self._edits[baseline] = baseline, []
        self._tokens_before = self.proposer.gateway.tokens_used
        self.adapter.learn(baseline, self.rows.results)
        result: gepa.GEPAResult = gepa.optimize(
            seed_candidate={PROMPT: baseline},
            trainset=train,
            valset=dev,
            adapter=self.adapter,  # type: ignore[arg-type]
            custom_candidate_proposer=self.propose,
            batch_sampler=self,
            acceptance_criterion=self,
            skip_perfect_score=False,
            candidate_selection_strategy="current_best",
            stop_callbacks=self.should_stop,  # type: ignore[arg-type]
            logger=self,
        )
        if self._failure:
            raise self._failure
        return self._choose([candidate[PROMPT] for candidate in result.candidates])

    def should_stop(self, state: Any) -> bool:
        # GEPA checks its own budget only after an iteration has overrun it.
        best = max(self._edits, key=self._on_dev)
        # The counts of a swept dimension's other issues are out of date until new traces come.
        swept = {
            edit.issue.dimension for edit in self._edits[best] if edit.sweeping or edit.own_rows
        }
        later = self.turns[self._turn + 1 :]
        left = [[t for t in turn if t.issue.dimension not in swept] for turn in later]
        self.turns = [*self.turns[: self._turn + 1], *filter(None, left)]
        if self._failure or not any(left):
            return True
        sample = self._sample_for(self.turns[self._turn + 1])
        # A prompt that is new stands for the edit that is still to be written.
        return not self._affordable([best, best + " "], sample.rows[: self.settings.train_rows])

    def next_minibatch_ids(self, loader: Any, state: Any) -> list[int]:
        self._turn += 1
        self._sample = self._sample_for(self.turns[self._turn])
        return [self.rows.train.index(row) for row in self._sample.rows[: self.settings.train_rows]]

    def propose(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        parent = candidate[PROMPT]
        try:
            prompt = self._improve(parent)
        except Exception as error:  # GEPA would swallow it, and an outage would read as "no edit"
            self._failure, prompt = error, parent
        return {} if prompt == parent else {PROMPT: prompt}

    def should_accept(self, proposal: Any, state: Any) -> bool:
        """The race has seen more rows than GEPA's minibatch, so its winner goes on to dev."""
        return True

    def log(self, message: str) -> None:
        """GEPA's log repeats whole prompts; the attempts are reported instead."""

    def _sample_for(self, targets: list[Target], racing: Sequence[Edit] = ()) -> Sample:
        """An edit answers for its own dimension, so a row that has none of theirs shows nothing."""
        raced = [self.proposer.rubric.dimension(edit.issue.dimension) for edit in racing]
        rows = [row for row in self.rows.train if any(concerns(d, row) for d in raced)]
        return Sample(rows or self.rows.train, {r.id for target in targets for r in target.rows})

    def _affordable(self, prompts: list[str], rows: list[Trace], then_dev: bool = True) -> bool:
        runs = [p for p in prompts for row in rows if (p, row.id) not in self.adapter.results]
        if then_dev:
            # The winners of several dimensions make a new prompt, which meets the minibatch too.
            joined = len(self.turns[max(self._turn, 0)]) > 1
            runs += [max(prompts, key=len)] * (
                len(self.rows.dev) + joined * self.settings.train_rows
            )
        spent = self.proposer.gateway.tokens_used - self._tokens_before
        tokens = spent + sum(map(self.adapter.tokens_for, runs))
        enough_runs = self.adapter.rollouts + len(runs) <= self.budget.rollouts
        return enough_runs and tokens <= (self.budget.search_tokens or tokens)

    def _improve(self, parent: str) -> str:
        targets, sample = self.turns[self._turn], self._sample
        say(f"Writing edits for: {'; '.join(target.issue.title for target in targets)}")
        # Where the prompt has not run on a row, production's result is the best guess.
        known = {result.asked.id: result for result in self.rows.results}
        known |= {row: found for (p, row), found in self.adapter.results.items() if p == parent}
        seen = [known[row.id] for row in sample.rows if row.id in known]
        edits = self.proposer.edits(parent, targets, seen)
        if not edits:
            return parent
        size = self.settings.train_rows
        winners: list[Edit] = []
        racing = [edit for edit in edits if not (edit.sweeping or edit.own_rows)]
        by_code = [edit for edit in edits if edit.own_rows]
        fastest = race_by_code(self.adapter, parent, by_code, self._affordable)
        track = self._sample_for(targets, racing)
        fastest += race(self.adapter, parent, racing, track, size, self._affordable)
        for edit in [*(edit for edit in edits if edit.sweeping), *fastest]:
            if not self.proposer.guards.refusal(applied(parent, [*winners, edit])):
                winners.append(edit)
        for edit in edits:
            rows = count(len(edit.changes), "training row")
            gain = fmean(edit.changes.values() or [0]) if edit.own_rows else track.gain(edit)
            detail = f"{gain * 100:+.0f} on {rows}" if edit.changes else "not measured"
            self._details[edit] = "had no rival" if edit.sweeping else detail
        prompt = applied(parent, winners)
        ahead = self.rows.dev + sample.rows[:size]
        if racing != edits and not self._affordable([prompt], ahead, then_dev=False):
            return parent
        self._edits[prompt] = [*self._edits[parent], *winners]
        return prompt

    def _on_dev(self, prompt: str) -> float:
        measured = all((prompt, row.id) in self.adapter.results for row in self.rows.dev)
        return round(self.adapter.mean(prompt, self.rows.dev), 9) if measured else -1

    def _dev_gain(self, edit: Edit, tried: list[str]) -> float | None:
        """What its dimension gained on dev in the turn that brought the edit in."""
        made = [prompt for prompt in tried if edit in self._edits[prompt]]
        if not made:
            return None
        earlier = [p for p in tried if set(self._edits[p]) < set(self._edits[made[0]])]
        dimension, dev = edit.issue.dimension, self.rows.dev
        changes = [self.adapter.change(earlier[-1], made[0], row, dimension) for row in dev]
        return sum(filter(None, changes)) / len(dev)

    def _choose(self, tried: list[str]) -> Found:
        baseline, dev = self._baseline, self.rows.dev
        gains = {edit: self._dev_gain(edit, tried) for edit in self._details}
        earners = [e for e in self._edits[max(tried, key=self._on_dev)] if (gains[e] or 0) > 0]
        pruned = applied(baseline, earners)
        if pruned not in tried and self._affordable([pruned], dev, then_dev=False):
            self.adapter.run([pruned], dev)
            self._edits[pruned], tried = earners, [*tried, pruned]

        # Of equals the shortest wins, so a rule that earns nothing is dropped.
        better = [prompt for prompt in tried if self._on_dev(prompt) > self._on_dev(baseline)]
        better.sort(key=lambda prompt: (-self._on_dev(prompt), len(prompt)))
        untested = [prompt for prompt in better if prompt not in self._passed_over]
        best, broken = self._first_to_keep_the_cases(untested)
        attempts = self.proposer.unusable + [
            Attempt(
                issue_id=edit.issue.id,
                text=edit.text,
                outcome="kept" if edit in self._edits[best] else "lost",
                detail=detail + _told(edit, gains[edit]),
            )
            for edit, detail in self._details.items()
        ]
        before, after = self._on_dev(baseline), self._on_dev(best)
        if best != baseline:
            subjects = count(len(dev), "dev subject")
            reason = f"On {subjects}, quality went from {before * 100:.0f} to {after * 100:.0f}."
        elif better and not untested:
            reason = "Every edit that gained on dev has had its verdict already."
        elif better:
            reason = "Every edit that gained on dev breaks a regression case or an invariant."
        else:
            reason = self._why_nothing(attempts)
        rules = [rule for edit in self._edits[best] for rule in edit.rules]
        mended = self._mended(best)
        return Found(reason, attempts, best, rules, len(dev), before, after, mended, broken)

    def _first_to_keep_the_cases(self, prompts: list[str]) -> tuple[str, list[Case]]:
        """Also gives the cases that the prompts before it broke."""
        broken: list[Case] = []
        for prompt in prompts:
            if not (found := self.cases_broken(prompt)):
                return prompt, broken
            broken += [case for case in found if case not in broken]
        return self._baseline, broken

    def _mended(self, prompt: str) -> list[Case]:
        results = self.adapter.results
        return [
            Case(trace_id=row.id, dimension=name)
            for name in sorted({edit.issue.dimension for edit in self._edits[prompt]})
            for row in self.rows.train
            if (old := results.get((self._baseline, row.id))) and old.fails(name)
            if (new := results.get((prompt, row.id))) and new.passes(name)
        ]

    def _why_nothing(self, attempts: list[Attempt]) -> str:
        baseline, results = self._baseline, self.adapter.results
        if not any(results[baseline, row.id].values for row in self.rows.dev):
            return "No dev row could be scored, so no edit could be measured."
        reruns = [results[baseline, row.id].rollout for row in self.rows.dev]
        if all(rerun and rerun.error for rerun in reruns):
            return "The agent fails on every dev row under today's prompt. `rsi check` shows how."
        if self._turn < 0 or (self._details and len({p for p, _ in results}) == 1):
            return "The search's budget is too small to try an edit. Raise budget.search_tokens."
        if not attempts:
            return "Today's prompt no longer fails on the training traces of the top issues."
        edited = [
            (r, results.get((baseline, row))) for (p, row), r in results.items() if p != baseline
        ]
        if not edited:
            details = "; ".join(dict.fromkeys(attempt.detail for attempt in attempts))
            return f"All {len(attempts)} proposed edits failed or were refused: {details}."
        if all(
            new.rollout and old and old.rollout and new.rollout.output == old.rollout.output
            for new, old in edited
        ):
            return (
                "No edit changed any of the agent's outputs. "
                "The edits have no effect, or the runner ignores the prompt that it is given."
            )
        reason = "No edit did better than today's prompt on both the training and the dev rows."
        if unusable := self.proposer.unusable:
            details = "; ".join(dict.fromkeys(attempt.detail for attempt in unusable))
            reason += f" {len(unusable)} of the {len(attempts)} could not be tried: {details}."
        return reason


def _told(edit: Edit, dev_gain: float | None) -> str:
    shared = ", together with the other codes' guidance" if edit.own_rows else ""
    return "" if dev_gain is None else f"; {dev_gain * 100:+.0f} on dev{shared}"
