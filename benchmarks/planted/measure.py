"""One fault: blame on an empty store, a round, stock GEPA, and the final test."""

from dataclasses import replace
from statistics import fmean
from unittest.mock import patch

from benchmarks.optimizer.arms import Arm, Run, observe, tested
from benchmarks.planted.tasks import Planted, Policies, Teams
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Blame, Record, Trace
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.optimize import search
from rsi_pipeline.loop.optimize.choice import Found
from rsi_pipeline.loop.optimize.guards import Guards
from rsi_pipeline.loop.optimize.lineage import Lineage
from rsi_pipeline.loop.optimize.problem import Problem
from rsi_pipeline.loop.optimize.wording import Wording

LEAST_HARM, MOST_DRAWS = 0.5, 6  # on the topic's own questions
NO_FRONT = "no further turns"


class Outcome(Record):
    task: str
    seed: int
    fault: str
    passed_over: int
    line: str
    blame: Blame
    blame_tokens: int
    wrongly_blamed: list[str]  # sound lines that `rsi blame` or the round took for proven
    verdict: str
    diff_lines: int
    arms: dict[str, Arm]

    def score(self, arm: str) -> float:
        return fmean(value for value in self.arms[arm].test if value is not None)


class Ablations(Record):
    arms: dict[str, Arm] = {}
    tokens: int = 0


def measure(run: Run, stock_tokens: int | None) -> Outcome:
    """Stock GEPA gets as many tokens as ours took, up to `stock_tokens`. With 0 it is left out."""
    run, planted = _with_harm(run)
    test = run.prepare()
    with run.session("production, and blame") as session:
        observe(session)
        before = session.gateway.tokens_used
        blame = loop.blame(session)
        blame_tokens = session.gateway.tokens_used - before
    diagnosis, saved = run.diagnose(), run.folder / "ablations.json"

    def choose(problem: Problem, guards: Guards, lineage: Lineage) -> Found:
        found, spent = CHOOSE(problem, guards, lineage), problem.adapter.tokens_spent
        arms = _ablated(problem, guards, lineage)
        kept = Ablations(arms=arms, tokens=problem.adapter.tokens_spent - spent)
        saved.write_text(kept.model_dump_json(), "utf-8")  # a resumed run does not search again
        return found

    with patch.object(search, "choose", choose):
        ours, verdict, _ = run.ours(None)
    ablated = Ablations.model_validate_json(saved.read_bytes() if saved.exists() else "{}")
    ours = ours.but(tokens=ours.tokens + diagnosis.tokens - ablated.tokens)
    arms = {"sound": Arm(prompt=planted.sound), "faulty": Arm(prompt=planted.faulty), "ours": ours}
    arms |= ablated.arms
    if stock_tokens != 0:
        arms["stock"] = run.stock(min(ours.tokens, stock_tokens or ours.tokens))
    with run.session("the test") as session:
        arms = tested(session, arms, test)
        blames = [blame, *session.store.marks.blames().values()]
    case = run.task
    assert isinstance(case, Policies | Teams)
    return Outcome(
        task=case.name,
        seed=run.seed,
        fault=case.fault,
        passed_over=case.draw,
        line=planted.line,
        blame=blame,
        blame_tokens=blame_tokens,
        wrongly_blamed=sorted({s.text for b in blames for s in b.culprits} - {planted.line}),
        verdict=verdict,
        diff_lines=Wording(ours.prompt).distance(Wording(planted.faulty))[0],
        arms=arms,
    )


CHOOSE = search.choose


def _ablated(problem: Problem, guards: Guards, lineage: Lineage) -> dict[str, Arm]:
    """The choice of a search that stops before its further turns, if it took any."""
    origins = lineage.origins

    def is_further(wording: Wording) -> bool:
        if (parent := origins[wording].parent) is None:
            return False
        own, before = ({target.issue.id for target in origins[w].turn} for w in (wording, parent))
        return own == before or is_further(parent)

    kept = replace(lineage, origins={w: o for w, o in origins.items() if not is_further(w)})
    if len(kept.origins) == len(origins):
        return {}
    return {NO_FRONT: Arm(prompt=CHOOSE(problem, guards, kept).prompt)}


def _with_harm(run: Run) -> tuple[Run, Planted]:
    """Moves the fault on to another topic for as long as the model takes no harm from it."""
    case = run.task
    assert isinstance(case, Policies | Teams)
    for draw in range(MOST_DRAWS):
        drawn = replace(run, task=(own := replace(case, draw=draw)), folder=run.folder / str(draw))
        drawn.prepare()
        planted = own.planted(run.seed)
        if case.fault == "none":
            return drawn, planted
        rows = [Trace(subject=row["id"], **row) for row in planted.probes]
        with drawn.session("checking that the fault does harm") as session:
            both = {"sound": Arm(prompt=planted.sound), "faulty": Arm(prompt=planted.faulty)}
            arms = tested(session, both, rows).values()
        sound, faulty = (fmean(value or 0 for value in arm.test) for arm in arms)
        if sound - faulty >= LEAST_HARM:
            return drawn, planted
    raise RsiError(f"A {case.fault} line did no harm on any of {MOST_DRAWS} topics.")
