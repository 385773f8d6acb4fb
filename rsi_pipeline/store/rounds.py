"""Rounds, their candidates, and the regression cases that every candidate must keep."""

import time
from datetime import UTC, date, datetime

from rsi_pipeline.core.records import Baseline, Case, Round, Trial
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import baselines, cases, rounds, trials


class Rounds(AgentRows):
    def save(self, round_: Round) -> None:
        self.db.put(rounds, [self.row(round_, "id", at=time.time())])

    def get(self, round_id: str) -> Round | None:
        return self.first(Round, self.select(rounds).where(rounds.c.id == round_id))

    def latest(self) -> Round | None:
        return self.first(Round, self.select(rounds).order_by(rounds.c.at.desc()))

    def latest_with_trial(self) -> tuple[Round | None, Trial | None]:
        round_ = self.latest()
        return round_, self.trial(round_.candidate_id) if round_ else None

    def others(self, apart_from: str) -> list[Round]:
        """Oldest first."""
        query = self.select(rounds).where(rounds.c.id != apart_from).order_by(rounds.c.at)
        return self.records(Round, query)

    def dated(self) -> list[tuple[Round, date]]:
        """Oldest first."""
        rows = self.db.read(self.select(rounds, rounds.c.body, rounds.c.at).order_by(rounds.c.at))
        return [(Round(**body), datetime.fromtimestamp(at, UTC).date()) for body, at in rows]

    def save_trial(self, trial: Trial) -> None:
        verdict = trial.verdict.status if trial.verdict else None
        proposal = trial.proposal.state if trial.proposal else None
        row = self.row(trial, id=trial.candidate.id, verdict=verdict, proposal=proposal)
        self.db.put(trials, [{**row, "at": time.time()}])

    def trials(self) -> list[Trial]:
        return self.records(Trial, self.select(trials).order_by(trials.c.at))

    def merged(self) -> list[Trial]:
        query = self.select(trials).where(trials.c.proposal == "merged")
        return self.records(Trial, query.order_by(trials.c.at))

    def trial(self, candidate_id: str | None) -> Trial | None:
        return self.first(Trial, self.select(trials).where(trials.c.id == candidate_id))

    def dates(self) -> dict[str, date]:
        """When each candidate last changed."""
        rows = self.db.read(self.select(trials, trials.c.id, trials.c.at))
        return {name: datetime.fromtimestamp(at, UTC).date() for name, at in rows}

    def searches(self) -> list[tuple[Trial, datetime]]:
        """Each trial, with the time at which its search ended."""
        ends = dict(self.db.read(self.select(rounds, rounds.c.id, rounds.c.at)))
        return [
            (trial, datetime.fromtimestamp(ends.get(trial.candidate.round, time.time()), UTC))
            for trial in self.trials()
        ]

    def awaiting_proposal(self) -> list[str]:
        waiting = (trials.c.verdict == "accepted") & trials.c.proposal.is_(None)
        return self.bodies(self.select(trials, trials.c.id).where(waiting).order_by(trials.c.at))

    def baselines(self) -> list[Baseline]:
        return self.records(Baseline, self.select(baselines).order_by(baselines.c.number))

    def note_baseline(self, prompt: str, descriptions: str = "") -> int:
        """Gives its position among the baselines. Descriptions that are unknown are no change."""
        seen, now = self.baselines(), datetime.now(UTC)
        known = {*filter(None, [descriptions, *(each.descriptions for each in seen[-1:])])}
        is_same = seen and seen[-1].prompt == prompt and len(known) < 2
        since = seen.pop().first_seen if is_same else now
        baseline = Baseline(
            prompt=prompt,
            descriptions=descriptions or "".join(known),
            first_seen=since,
            last_seen=now,
        )
        self.db.put(baselines, [self.row(baseline, number=len(seen))])
        return len(seen)


class Cases(AgentRows):
    def add(self, new: list[Case]) -> None:
        """A case that a person retired stays retired."""
        self.db.add(cases, [self.row(case, "trace_id", "dimension") for case in new])

    def save(self, changed: list[Case]) -> None:
        self.db.put(cases, [self.row(case, "trace_id", "dimension") for case in changed])

    def all(self) -> list[Case]:
        query = self.select(cases).order_by(cases.c.trace_id, cases.c.dimension)
        return self.records(Case, query)
