"""An agent's golden set, and how today's prompt does on it."""

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import display, steps
from rsi_pipeline.defs.resources import Sessions
from rsi_pipeline.golden.coverage import coverage_of
from rsi_pipeline.golden.current import make_set
from rsi_pipeline.golden.runs import Choice, run_cases
from rsi_pipeline.loop.ingest.imports import import_traces


def definitions(agent: Agent) -> dg.Definitions:
    made = steps.asset(agent, golden_set)
    assets = [made, steps.asset(agent, golden_results, made)]
    job = dg.define_asset_job(f"{agent.name}_golden", assets, description="Makes and runs the set.")
    return dg.Definitions(assets=assets, jobs=[job])


def golden_set(context: dg.AssetExecutionContext, sessions: Sessions) -> dg.MaterializeResult:
    """Cases made by breaking clean originals, and the rules that have none."""
    with sessions.of(context) as run:
        import_traces(run.agent, run.store)
        made = make_set(run.agent)
        shown = display.golden_set(made, coverage_of(run.agent, run.store))
        return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(made.set))


def golden_results(context: dg.AssetExecutionContext, sessions: Sessions) -> dg.MaterializeResult:
    """The pass rate of the base branch's prompt, for each rule."""
    with sessions.of(context) as run:
        prompt = run.program.baseline
        found = run_cases(run.agent, run.store, run.judge, run.program, Choice(), prompt)
        return dg.MaterializeResult(metadata=display.golden_results(found))
