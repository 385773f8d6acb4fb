"""Makes one agent's asset, op, job or sensor of a plain function."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import checks
from rsi_pipeline.defs.resources import AGENT_TAG, Sessions
from rsi_pipeline.session import Session

Compute = Callable[[dg.AssetExecutionContext, Session], dg.MaterializeResult]
PAGES = {  # the others link to the scorecard
    **dict.fromkeys(
        ["gepa_candidates", "heldout_validations", "judge_edits", "code_fixes"], "proposals"
    ),
    **dict.fromkeys(["judge_agreement", "judge_faults", "score_variance"], "agreement"),
    "failure_clusters": "triage",
}


def asset(
    agent: Agent, compute: Compute, *after: dg.AssetsDefinition, **more: Any
) -> dg.AssetsDefinition:
    """It has the name and the docstring of `compute`, which is handed the run's session."""

    def materialize(context: dg.AssetExecutionContext, sessions: Sessions) -> Iterator[Any]:
        with sessions.of(context) as run:
            yield compute(context, run)

    name, materialize.__doc__ = compute.__name__, compute.__doc__
    more |= identity(agent, name) | {"check_specs": checks.specs(agent, name)}
    return dg.asset(deps=after, op_tags={AGENT_TAG: agent.name}, **more)(materialize)


def asset_job(agent: Agent, name: str, assets: list[dg.AssetsDefinition], description: str) -> Any:
    return dg.define_asset_job(f"{agent.name}_{name}", assets, description=description)


def sensor(name: str, seconds: int = 10, **more: Any) -> Callable[..., dg.SensorDefinition]:
    running = dg.DefaultSensorStatus.RUNNING
    return dg.sensor(name=name, minimum_interval_seconds=seconds, default_status=running, **more)


def op(agent: Agent, compute: Callable[..., Any], **more: Any) -> dg.OpDefinition:
    name = f"{agent.name}_{compute.__name__}"
    return dg.op(name=name, tags={AGENT_TAG: agent.name}, **more)(compute)


def job(agent: Agent, name: str, compute: Callable[..., Any]) -> dg.JobDefinition:
    """A job of one op, described by that op's docstring."""
    only = op(agent, compute)
    graph = dg.GraphDefinition(f"{agent.name}_{name}", node_defs=[only])
    return graph.to_job(description=only.description)


def identity(agent: Agent, asset: str) -> dict[str, Any]:
    names: dict[str, Any] = {"name": asset, "key_prefix": agent.name, "group_name": agent.name}
    if not (pages := os.environ.get("RSI_PAGES_URL")):
        return names
    link = dg.MetadataValue.url(f"{pages.rstrip('/')}/agents/{agent.name}/{PAGES.get(asset, '')}")
    return names | {"metadata": {"open in the pages": link}}
