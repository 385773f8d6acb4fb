"""`gepa.optimize` with its defaults, on the same runner, rows and feedback as the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import as_text
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.rows import rows_for_search, train_and_dev
from rsi_pipeline.loop.optimize.strategies import Quiet
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.session import Session

PROMPT = "prompt"
MOST_ITERATIONS = 500  # where the prompt passes every row, no iteration spends anything


@dataclass(frozen=True)
class StockAdapter:
    """Shows the reflection model what GEPA's own default adapter does, with the rubric's words."""

    adapter: Adapter
    propose_new_texts = None

    def evaluate(
        self, batch: list[Trace], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Result, None]:
        self.adapter.run([wording := Wording(candidate[PROMPT])], batch)
        scores = [self.adapter.score(wording, row) for row in batch]
        results = [self.adapter.results[wording, row.id] for row in batch]
        return EvaluationBatch([None] * len(batch), scores, results)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Result, None],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        rubric = self.adapter.judge.rubric
        records = [
            {
                "Inputs": as_text(result.asked.input),
                "Generated Outputs": as_text(result.rollout.output if result.rollout else ""),
                "Feedback": "\n".join(
                    f"{name}: {rubric.dimension(name).description} {score.note}"
                    for name, score in result.scores.items()
                ),
            }
            for result in eval_batch.trajectories or []
        ]
        return {PROMPT: records}


def optimize(session: Session, tokens: int, seed: int) -> tuple[str, int, float]:
    """Gives the best prompt, the tokens that it took, and its gain on dev.

    GEPA finishes the iteration in which the budget ends. Like the pipeline, it pays nothing for
    the first prompt's answers on dev, or for others that production has shown.
    """
    gateway = session.gateway
    store, config = session.store, session.agent.config
    sides = train_and_dev(config, store.traces.between(*store.window(), heldout=False))
    rows = rows_for_search(store, session.judge, session.program.baseline, *sides)
    adapter = Adapter(session.program.runner_with, session.judge, "stock")
    adapter.learn(first := Wording(session.program.baseline), rows.results)
    before = gateway.tokens_used
    adapter.run([first], rows.dev)
    free = gateway.tokens_used - before
    reflections: list[Any] = []
    failures: list[Exception] = []

    def reflect(prompt: Any) -> str:
        reflections.append(prompt)
        messages = [{"role": "user", "content": prompt}]
        # With no temperature given, a provider samples at 1.
        call: dict[str, Any] = {"temperature": 1, "sample": len(reflections), "scope": "stock"}
        try:
            return gateway.complete("proposer", messages, **call).text
        except Exception as error:  # GEPA swallows it, and an outage would read as "no gain"
            failures.append(error)
            raise

    def should_stop(state: Any) -> bool:
        return bool(failures) or gateway.tokens_used - free >= tokens or state.i >= MOST_ITERATIONS

    result: gepa.GEPAResult = gepa.optimize(
        seed_candidate={PROMPT: session.program.baseline},
        trainset=rows.train,
        valset=rows.dev,
        adapter=StockAdapter(adapter),  # type: ignore[arg-type]
        reflection_lm=reflect,
        stop_callbacks=should_stop,  # type: ignore[arg-type]
        logger=Quiet(),
        seed=seed,
    )
    if failures:
        raise RsiError(f"Stock GEPA's reflection failed: {failures[0]}")
    scores = result.val_aggregate_scores
    gain = scores[result.best_idx] - scores[0]
    return result.candidates[result.best_idx][PROMPT], gateway.tokens_used - free, gain
