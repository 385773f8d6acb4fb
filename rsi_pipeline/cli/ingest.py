"""Commands that read or receive traces."""

import glob
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from more_itertools import map_reduce, spy
from typer import Argument, Option

from rsi_pipeline._util.text import as_text, count, one_line
from rsi_pipeline.cli import options, output
from rsi_pipeline.cli.options import Encoding, Fields, Files, Json
from rsi_pipeline.cli.output import tell, warn
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.sources import UsersFeedback
from rsi_pipeline.core.records import BadRow, Feedback, Trace
from rsi_pipeline.core.turns import Turns

SHOWN_TRACES = 5
NOT_SHOWN = {"id", "history", "steps", "steps_after", "parts", "unrecorded", "sample_rate"}
INTERNAL = {"checked", "made_by", "shapes", "transcript"}


def receive(
    folders: Annotated[
        list[Path] | None, Argument(metavar="[DIR]...", help="Default: as `rsi ui`.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 4318,
    host: Annotated[str, Option(help="Beyond loopback, set RSI_RECEIVER_TOKEN.")] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Take OpenTelemetry spans over OTLP/HTTP, and failures from `watch`, and store them."""
    from rsi_pipeline.web import receiver

    if folders:
        agents, is_whole = list(map(load_agent, folders)), True
    else:
        from rsi_pipeline.defs.agents import agents_to_serve

        agents, faults = agents_to_serve()
        is_whole = not faults
    server = receiver.listen(agents, host, port, is_whole)
    endpoints = {agent.name: f"{server.url}/{agent.name}" for agent in agents}
    heading = "Receiving spans until you press Ctrl-C. Where the agent runs, set:"
    settings = [f"OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}" for endpoint in endpoints.values()]
    tell({"url": server.url, "endpoints": endpoints}, as_json, heading, *settings)
    sys.stdout.flush()
    server.serve()


def inspect(
    files: Files, field: Fields = None, encoding: Encoding = None, as_json: Json = False
) -> None:
    """Show how trace files are read. Needs no agent, store or model."""
    from rsi_pipeline.loop.ingest.readers import files as readers

    paths, bad_rows = [path for given in files for path in readers.files_in(given)], list[BadRow]()
    warn(*readers.passed_over(Path(), [glob.escape(str(given)) for given in files]))
    fields = options.fields_of(field)
    read = partial(readers.each_trace, paths, fields, encoding=options.encoding_of(encoding))
    scores: list[Feedback] = []
    first, traces = spy(read(bad_rows, feedback=scores), SHOWN_TRACES)
    subject_of = {trace.id: trace.subject for trace in traces}
    subjects = Counter(subject_of.values())
    counted = [each for each in scores if UsersFeedback().counts(each.name)]
    feedback = map_reduce(counted, lambda each: each.trace_id, _as_shown)
    readers.require_some(subjects or scores, bad_rows)
    if as_json:  # feedback may stand after its trace, so the files are read a second time
        output.print_json_list(_with_tool_calls(t) | _feedback_on(t, feedback) for t in read([]))
        warn(rows=bad_rows, most=None)
        return output.say_why_set_aside(bad_rows)
    warn(rows=bad_rows, most=None)
    for trace in first:
        print(one_line(trace.id))
        for name, value in (_outline(trace) | _feedback_on(trace, feedback)).items():
            print(f"  {name:<15}{one_line(as_text(value), 82)}")
    found = f"{count(subjects.total(), 'trace')} of {count(len(subjects), 'subject')}"
    print(f"{found}; {count(len(bad_rows), 'row')} set aside.")
    if feedback:
        print(f"There is feedback on {count(len(feedback.keys() & subject_of), 'trace')}.")
    if strays := feedback.keys() - subject_of:
        print(f"Feedback names {count(len(strays), 'id')} that no trace here has.")
    if unread := sum(each.value is None for each in counted):
        print(f"With no thumb or number, and so neutral: {count(unread, 'comment')}.")
    if others := sorted({each.name for each in scores} - {each.name for each in counted}):
        names = one_line(", ".join(others), 200)
        print(f"These scores count as feedback only if feedback.names lists them: {names}.")
    if subjects.total() > SHOWN_TRACES:
        print(f"The first {SHOWN_TRACES} are shown; --json gives them all.")
    output.say_why_set_aside(bad_rows)


def _as_shown(feedback: Feedback) -> dict[str, Any]:
    return feedback.model_dump(include={"name", "value", "comment"}, exclude_defaults=True)


def _feedback_on(trace: Trace, found: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Several are given as a list."""
    own = found.get(trace.id)
    return {"feedback": own if own[1:] else own[0]} if own else {}


def _outline(trace: Trace) -> dict[str, Any]:
    shown = trace.model_dump(mode="json", exclude=NOT_SHOWN | INTERNAL, exclude_none=True)
    place = len(trace.steps) - trace.steps_after
    lists = {
        "parts": [part.name for part in trace.parts] if trace.parts[1:] else [],
        "tools": [step.name for step in trace.steps[:place] if step.kind == "tool"],
        "after output": [step.name or step.kind for step in trace.steps[place:]],
    }
    if trace.transcript:
        setup = trace.transcript.setups[0]
        offered = [tool["function"]["name"] for tool in setup.tools]
        shown |= {"turns": len(Turns(trace))} | ({"model": setup.model} if setup.model else {})
        lists["tool schemas"] = offered
    return shown | {name: items for name, items in lists.items() if items}


def _with_tool_calls(trace: Trace) -> dict[str, Any]:
    calls = [
        call.model_dump(exclude={"kind", "part"} if call.error else {"kind", "part", "error"})
        for call in trace.tool_calls
    ]
    return trace.model_dump(exclude={"unrecorded", "sample_rate"}) | {"tool_calls": calls}
