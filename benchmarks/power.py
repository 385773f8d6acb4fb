"""Simulates how many subjects the gate needs, with and without repeated runs and late subjects."""

import io
import random
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from rsi_pipeline.config import Gate
from rsi_pipeline.core.records import Candidate, Issue, Match, Rule, Trace, Trial, Try
from rsi_pipeline.core.subjects import HELDOUT_SHARE, Card
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.validate.heldout import Validator
from rsi_pipeline.loop.validate.lineup import Pool
from rsi_pipeline.loop.validate.reruns import FIRST_LOOK
from rsi_pipeline.loop.validate.trial import weigh

AIM, WEEKLY = "aim", 125
ROOM = 750  # the pairs in the gate's least share of the default budget, with a check in code
RUBRIC = Rubric(
    dimensions=[{"name": AIM, "description": "Right.", "check": {"kind": "quotes_input"}}]
)
ISSUE = Issue(id="", dimension=AIM, cause="prompt", title="", summary="")
# The share of the subjects that have each chance of a right answer, before and after the change.
Kinds = dict[tuple[float, float], float]


def noisy(gain: float) -> Kinds:
    return {(0.2, 0.2 + gain): 0.4, (0.8, 0.8 + gain): 0.6}


def steady(wins: float, losses: float) -> Kinds:
    return {(0, 1): wins, (1, 0): losses, (1, 1): 1 - wins - losses}


@dataclass
class Simulation:
    """The real lineup, repeats and verdict, around an agent and a judge that are dice."""

    rng: random.Random
    kinds: Kinds
    room: int = ROOM
    not_worse: float = 0

    def __post_init__(self) -> None:
        self.traces: dict[str, Trace] = {}
        self.rubric, self.gateway = RUBRIC, SimpleNamespace(map=self._map)

    def ends(self, *arrivals: int) -> tuple[bool, bool]:
        """After a round for each number of new subjects: is the gain proven, is it accepted?"""
        tried = Try(number=1, aim=[AIM], not_worse=self.not_worse) if self.not_worse else None
        rules = [Rule(text="", issue=ISSUE, subjects=1)]
        texts: Any = {"id": "", "round": "", "setup": "", "baseline": "0", "prompt": "1"}
        trial = Trial(candidate=Candidate(**texts, rules=rules, tried=tried), pilot=self._pilot())
        unsaved: Any = SimpleNamespace(trials=list, save_trial=lambda _: None)
        for size in arrivals:
            if trial.is_under_test:
                trial = weigh(unsaved, self._validator(self._with_more(size)), trial)
        assert trial.verdict
        gain = trial.verdict.gain
        return bool(gain and gain.low >= -self.not_worse), trial.verdict.accepted

    def _pilot(self) -> list[Match]:
        """The check against production, on visible subjects."""
        visible = (Trace(id="", subject="", input="", reference=c) for c in self._draw(FIRST_LOOK))
        twice = ((self._production(t)[0], self._production(t)[0]) for t in visible)
        return [Match(production=old, baseline=new) for old, new in twice]

    def _draw(self, size: int) -> list[tuple[float, float]]:
        return self.rng.choices(list(self.kinds), list(self.kinds.values()), k=size)

    def _with_more(self, size: int) -> Pool:
        for chances in self._draw(size):
            name = str(len(self.traces))
            self.traces[name] = Trace(id=name, subject=name, input=name, reference=chances)
        cards = [Card(name, name, name) for name in self.traces]
        return Pool(cards, lambda wanted: [self.traces[card.id] for card in wanted])

    def _validator(self, pool: Pool) -> Validator:
        judge: Any = self
        gate = Gate(max_pairs=len(pool.cards))
        return Validator(self._answer, judge, gate, pool, self._production, room=self.room)

    def _answer(self, prompt: str, trace: Trace, scope: str = "") -> float:
        return float(self.rng.random() < trace.reference[int(prompt)])

    def _production(self, trace: Trace) -> Any:
        return {AIM: self._answer("0", trace)}, True

    def _map(self, work: Callable[[Any], Any], jobs: Iterable[Any], _: str) -> list[Any]:
        return list(map(work, jobs))

    def of_edits_to(self, _: str) -> "Simulation":
        return self

    def values(self, _: Trace, rollout: Trace, scope: str) -> dict[str, float]:
        return {AIM: rollout.output}


def rates(runs: int, seed: int, kinds: Kinds, *arrivals: int, **more: Any) -> list[float]:
    """How often the gain is proven, and how often the change is accepted."""
    rng = random.Random(f"{seed} {kinds} {arrivals} {more}")
    with redirect_stderr(io.StringIO()):
        ends = [Simulation(rng, kinds, **more).ends(*arrivals) for _ in range(runs)]
    return list(map(fmean, zip(*ends, strict=True)))


def main(runs: Annotated[int, typer.Option(min=1)] = 400, seed: int = 0) -> None:
    """Print how often a change is accepted."""

    def row(name: object, *shares: float) -> None:
        print(f"| {name} |", *(f"{share:.1%} |" for share in shares), flush=True)

    print("| Runs of a subject | Subjects | The gain is proven | Accepted |\n|---|--:|--:|--:|")
    designs = {"One": (0, (320, 400, 480)), "From the noise": (ROOM, (80, 96, 128, 160, 176, 192))}
    for name, (room, sizes) in designs.items():
        for size in sizes:
            row(f"{name} | {size}", *rates(runs, seed, noisy(0.1), size, room=room))

    held = round(WEEKLY * HELDOUT_SHARE)
    print("\n| Accepted within three rounds | Held-out subjects only, one run |", end=" ")
    print("With later subjects and repeats |\n|---|--:|--:|")
    worlds = {
        "A gain of 10: no losses": steady(0.1, 0),
        "A gain of 10: 15% wins, 5% losses": steady(0.15, 0.05),
        "A gain of 10, noisy": noisy(0.1),
        "No gain: 15% wins, 15% losses": steady(0.15, 0.15),
        "No gain, noisy": noisy(0),
    }
    bounds = {"15% losses, 10% wins": steady(0.1, 0.15), "noisy": noisy(-0.05)}
    cases = [(name, kinds, 0.0) for name, kinds in worlds.items()]
    cases += [(f"`--not-worse 5` on a loss of 5: {k}", kinds, 0.05) for k, kinds in bounds.items()]
    for name, kinds, points in [*cases, ("`--not-worse 5` on no loss, noisy", noisy(0), 0.05)]:
        plain = rates(runs, seed, kinds, held, held, held, room=0, not_worse=points)
        row(name, plain[1], rates(runs, seed, kinds, held, WEEKLY, WEEKLY, not_worse=points)[1])


if __name__ == "__main__":
    typer.run(main)
