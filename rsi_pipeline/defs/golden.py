"""An agent's golden set, and how today's prompt does on it."""

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import display
from rsi_pipeline.defs.improve import unpartitioned
from rsi_pipeline.defs.sessions import session_of
from rsi_pipeline.workflow import golden, importing


def definitions(agent: Agent) -> dg.Definitions:
    @unpartitioned(agent, "golden_set")
    def golden_set(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """Cases made by breaking clean originals, and the rules that have none."""
        with session_of(context, agent) as session:
            importing.import_traces(session)
            made = golden.make(session.agent)
            shown = display.golden_set(made, golden.covered(session))
            return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(made.set))

    @unpartitioned(agent, "golden_results", golden_set)
    def golden_results(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """The pass rate of the base branch's prompt, for each rule."""
        with session_of(context, agent) as session:
            found = golden.run(session, golden.Choice(), prompt=session.baseline)
            return dg.MaterializeResult(metadata=display.golden_results(found))

    assets = [golden_set, golden_results]
    job = dg.define_asset_job(f"{agent.name}_golden", assets, description="Makes and runs the set.")
    return dg.Definitions(assets=assets, jobs=[job])
