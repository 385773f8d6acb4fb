"""Makes traces for an agent that has no logs yet, by running it on a file of inputs."""

from datetime import date
from functools import partial

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import as_finished
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.core.weeks import this_week, week_due
from rsi_pipeline.golden.runs import make_traces
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.ingest import mappings
from rsi_pipeline.loop.ingest.readers.files import rows_of
from rsi_pipeline.loop.ingest.reread import Rereader
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.store import Store


def waiting_inputs(agent: Agent, store: Store) -> list[Trace]:
    """The rows of the `inputs` file that the agent has not been run on."""
    if not agent.config.inputs:
        return []
    done, waiting = store.traces.ids(), []
    path = agent.folder / agent.config.inputs
    reader = Rereader(agent, store, mappings.known(agent, store))
    for row in rows_of(path, agent.fields, agent.config.encoding, need_output=False):
        if isinstance(row.item, BadRow):
            raise RsiError(f"{row.item}. Mend the row.")
        if not isinstance(row.item, Trace):
            raise RsiError(f"{path} holds spans, and no rows of inputs. Name it under `traces`.")
        if done.isdisjoint((reading := reader.reading(row.item, row)).own):
            waiting.append(reading)
    erased = reader.erased(waiting)
    traces = [store.redactor.record(each.trace) for each in waiting if each.id not in erased]
    return store.marks.spared(traces)


def weeks_waiting(agent: Agent, store: Store) -> list[date]:
    """This week, and any other that has inputs to run."""
    return sorted({this_week(), *map(week_due, waiting_inputs(agent, store))})


def run_inputs(
    agent: Agent, store: Store, gateway: Gateway, program: Program, plan: Plan, weeks: list[date]
) -> None:
    """Makes traces by running the agent, under today's prompt, on those weeks' inputs."""
    if not (agent.config.inputs or agent.config.golden):
        return
    left_for_judging = 0 if agent.rubric.is_coded else 0.1
    with store.working_on("traces"), plan.share("l1", -left_for_judging):
        waiting = waiting_inputs(agent, store)
        by_template = waiting and not agent.config.runner.is_own_agent
        if by_template and (why := program.why_not_rendered(program.baseline, waiting)):
            raise RsiError(why)
        for week in reversed(weeks):
            if due := [trace for trace in waiting if week_due(trace) == week]:
                _run_week(store, program, gateway.workers, week, due)
        if this_week() in weeks:
            store.ledger.work = f"traces {this_week()}"
            make_traces(agent, store, gateway, program)


def _run_week(store: Store, program: Program, workers: int, week: date, due: list[Trace]) -> None:
    store.ledger.work, unanswered = f"traces {week}", 0
    run = partial(roll_out, program.last_answer, program.baseline)
    due.sort(key=lambda trace: lottery("sample", trace.id))  # at random: the budget may run out
    for trace in as_finished(run, due, f"Running the agent, week of {week}", workers):
        unanswered += trace is None
        if trace:
            store.traces.add([store.redactor.record(trace.but(made_by=program.version))])
    store.marks.set(f"unanswered {week}", unanswered)
