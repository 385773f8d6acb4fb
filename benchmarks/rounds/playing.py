"""Plays a world behind a real endpoint, and takes the pipeline through it on default settings."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.rounds.worlds import Case, World
from rsi_pipeline.core.records import WeekSummary
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.diagnose import scorecard
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.judge.weeks import draw, score_week
from rsi_pipeline.loop.round import find_candidate, publish, validate
from rsi_pipeline_tests.support.endpoint import RULES, Endpoint, completion, failure
from rsi_pipeline_tests.support.shop import Shop, week

HELDOUT = 200
WEEKS = 4  # of traffic that drifts, of which the last two are of the new kind
ROUNDS = 2
MAIN = "Refunds reach the right team."
MESSAGE = re.compile(r"About my refund, (?P<kind>\w+) case \w+")


@dataclass(frozen=True)
class Outcome:
    proposed: bool
    reached_gate: bool
    week: WeekSummary  # the newest
    reason: str


class Player:
    """Whatever the edit is worth, it mends every input that the search runs it on.

    So a useless one looks perfect until the gate, and a leak across the split would pass it.
    """

    def __init__(self, world: World, seed: int, folder: Path, endpoint: Endpoint) -> None:
        self.world, self.seed, self.shop = world, seed, Shop(folder, endpoint)
        self.learnt: set[str] = set()
        self.is_searching = False
        self._asked: Counter[str] = Counter()
        endpoint.script |= {"agent": self.agent, "grade": self.grade, "propose": self.propose}
        self.shop.config = {key: self.shop.config[key] for key in ("name", "since", "models")}
        self.shop.configure(budget={"traces_per_week": world.sample})
        self.shop.rubric(*self.dimensions())

    def dimensions(self) -> Iterator[dict[str, Any]]:
        def checked(name: str, description: str, **more: Any) -> dict[str, Any]:
            check = {"kind": "equals", "value": "right"}
            return {"name": name, "description": description, "output": name, "check": check} | more

        if self.world.judge_noise is None:
            yield checked("main", MAIN)
        else:
            yield checked("main", MAIN, check=None, levels={1: "Wrong.", 2: "Near.", 3: "Right."})
        if self.world.side_losses is not None:
            yield checked("side", "The tone is kind.")
        if self.world.rare_losses is not None:
            yield checked("rare", "Fraud is reported.", when="rare")

    def rows(self) -> Iterator[dict[str, Any]]:
        """Until there are 200 held-out subjects. Copies and heavy users' traces come on top."""
        world, heldout = self.world, 0
        for number in count():
            if number == world.inputs or (heldout == HELDOUT and not world.inputs):
                return
            name, ago = f"s{self.seed}x{number}", 1 + number % WEEKS * (world.old_wins is not None)
            heldout += split_of(name) == "heldout"
            subject = None if world.inputs else name
            for copy in range(4 if world.inputs else 1):
                yield self.row(f"{name} {copy}", subject, name, "new" if ago <= 2 else "old", ago)
            if world.heavy_wins is not None:
                heavy = f"heavy {self.seed} {number % 2}"
                yield self.row(f"{name} heavy", heavy, name, "heavy", ago)

    def row(self, name: str, subject: str | None, text: str, kind: str, ago: int) -> dict[str, Any]:
        case = self.case_in(f"About my refund, {kind} case {text}")
        answer = self.world.answer(case, False, self.chance(name), rerun=False)
        return {
            "id": name,
            "subject": subject,
            "time": f"{week(ago)}T12:00:00Z",
            "input": {"message": case.text},
            "output": _worded(answer),
            "reference": {"rare": self.world.is_rare(case)},
        }

    def case_in(self, text: str) -> Case:
        found = MESSAGE.search(text)
        assert found
        return Case(found[0], found["kind"] == "heavy", found["kind"] != "old")

    def chance(self, text: str) -> random.Random:
        """By what is asked and how often, so that the order of threads changes little."""
        self._asked[text] += 1
        return random.Random(f"{self.seed} {self._asked[text]} {text}")

    def agent(self, request: Any) -> Any:
        world, case, rng = self.world, self.case_in(request.text), self.chance(request.text)
        edited = RULES["refund"] in request.text
        if edited and self.is_searching:
            self.learnt.add(case.text)
        if edited and case.text in self.learnt:
            return _worded(world.answer(case, False, rng, rerun=False) | {"main": True})
        breaks = edited and (world.times_out(case) or rng.random() < world.flakes)
        if breaks or rng.random() < world.outages:
            return failure(504)
        if world.is_long(case) and not (edited and world.long_is_broken):
            return completion('{"main": "ri', "length")
        return _worded(world.answer(case, edited, rng, rerun=True))

    def grade(self, request: Any) -> Any:
        is_right = "right" in json.dumps(request.fields["output"])
        if not is_right and self.world.draw(self.case_in(request.text), "judge") < (
            self.world.judge_outages
        ):
            return "I would rather not."
        errs = self.chance(request.text).random() < (self.world.judge_noise or 0)
        return {"note": "The team is as it is.", "level": 3 if is_right != errs else 1}

    def propose(self, request: Any) -> dict[str, str]:
        return {"instruction": RULES["refund"] if MAIN in request.text else "Take care."}

    def play(self) -> Outcome:
        self.shop.log(self.rows())
        for _ in range(ROUNDS):
            with self.shop.session() as session:
                imports.import_traces(session.agent, session.store)
                draw(
                    session.store,
                    session.judge,
                    session.plan(),
                    weeks := sorted(session.store.traces.per_week()),
                )
                for monday in reversed(weeks):
                    score_week(session.store, session.judge, session.plan(), monday)
                loop.diagnose(session, weeks)
                for monday in weeks:
                    loop.count_issues(session, monday)
                self.is_searching = True
                round_ = find_candidate(session)
                self.is_searching = False
                trial, proposed = validate(session), publish(session)[0]
                newest = [
                    each
                    for each in scorecard.scorecard_of(session.agent, session.store).weeks
                    if each.traces
                ][-1]
            if not (trial and trial.is_under_test):
                break
        reason = trial.verdict.reason if trial and trial.verdict else round_.reason
        return Outcome(bool(proposed and proposed.proposal), bool(trial), newest, reason)


def _worded(answer: dict[str, bool]) -> dict[str, str]:
    return {name: "right" if is_met else "wrong" for name, is_met in answer.items()}
