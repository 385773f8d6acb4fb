"""The job that opens a proposal."""

import dagster as dg

from rsi_pipeline.config import Agent
from rsi_pipeline.defs import display, sessions
from rsi_pipeline.workflow import proposals


class Choice(dg.Config):
    candidate: str = ""
    """The candidate's id. Default: the one that is accepted and has no proposal yet."""


def job(agent: Agent) -> dg.JobDefinition:
    @dg.op(name=f"{agent.name}_propose", required_resource_keys={sessions.key(agent)})
    def propose(context: dg.OpExecutionContext, config: Choice) -> None:
        with sessions.session_of(context, agent) as session:
            trial, outcome = proposals.publish(session, config.candidate)
            context.log.info(outcome)
            context.add_output_metadata({"outcome": outcome})
            if trial:
                of_agent = trial.candidate.file == "prompt"
                key = dg.AssetKey(
                    [agent.name, "heldout_validations" if of_agent else "judge_edits"]
                )
                shown = display.proposal(session, trial)
                context.log_event(dg.AssetObservation(key, outcome, metadata=shown))

    @dg.job(name=f"{agent.name}_publish")
    def publish() -> None:
        """Opens the pull request for an accepted candidate. It is safe to run again."""
        propose()

    return publish
