"""An agent's golden set, and how today's prompt does on it."""

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import display, steps
from rsi_pipeline.golden.coverage import coverage_of
from rsi_pipeline.golden.current import make_set
from rsi_pipeline.golden.runs import Choice, run_cases
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.session import Session


def definitions(agent: Agent) -> dg.Definitions:
    made = steps.asset(agent, golden_set)
    assets = [made, steps.asset(agent, golden_results, made)]
    job = steps.asset_job(agent, "golden", assets, "Makes and runs the set.")
    return dg.Definitions(assets=assets, jobs=[job])


def golden_set(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """Cases made by breaking clean originals, and the rules that have none."""
    import_traces(run.agent, run.store)
    made = make_set(run.agent)
    shown = display.golden_set(made, coverage_of(run.agent, run.store))
    return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(made.set))


def golden_results(context: dg.AssetExecutionContext, run: Session) -> dg.MaterializeResult:
    """The pass rate of the base branch's prompt, for each rule."""
    found = run_cases(run.agent, run.store, run.judge, run.program, Choice(), run.program.baseline)
    return dg.MaterializeResult(metadata=display.golden_results(found))
