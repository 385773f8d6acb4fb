"""Trajectories in the Agent Trajectory Interchange Format, from harbor/models/trajectories/."""

from collections.abc import Iterator
from itertools import takewhile

from rsi_pipeline._util.text import pick
from rsi_pipeline.loop.ingest.chats.parts import text_of
from rsi_pipeline.loop.ingest.values import Json, objects, tokens_in

NAME = "ATIF"
CALL = {"id": "tool_call_id", "name": "function_name", "args": "arguments"}


def recognises(row: Json) -> bool:
    return str(row.get("schema_version")).startswith("ATIF") and "input" not in row


def as_chat(row: Json) -> Json:
    steps = objects(row.get("steps"))
    opening = list(takewhile(lambda step: step.get("source") != "agent", steps))
    asked = [
        {"role": role, "content": "\n\n".join(_text(s) for s in opening if s.get("source") == role)}
        for role in ("system", "user")
    ]
    total = {
        "input": pick(row, "final_metrics.total_prompt_tokens"),
        "output": pick(row, "final_metrics.total_completion_tokens"),
    }
    return {
        "request": {"messages": asked},
        "response": list(_messages(row, steps[len(opening) :])),
        "time": next(filter(None, (step.get("timestamp") for step in steps)), None),
        "tokens": tokens_in(total) or sum(tokens_in(s.get("metrics")) or 0 for s in steps) or None,
    }


def _text(step: Json) -> str:
    return text_of(step.get("message"))


def _messages(trajectory: Json, steps: list[Json], *, has_words: bool = True) -> Iterator[Json]:
    """A subagent's tool calls count as the run's. Its words are left out."""
    inner = {s.get("trajectory_id"): s for s in objects(trajectory.get("subagent_trajectories"))}
    for step in steps:
        if step.get("source") == "user" and has_words:
            yield {"role": "user", "content": _text(step)}
        if step.get("source") != "agent" or step.get("is_copied_context"):
            continue
        calls = [
            {ours: call.get(key) for ours, key in CALL.items()}
            for call in objects(step.get("tool_calls"))
        ]
        yield {"role": "assistant", "content": _text(step) * has_words, "tool_calls": calls}
        for result in objects(pick(step, "observation.results")):
            call_id, content = result.get("source_call_id"), result.get("content")
            yield {"role": "tool", "tool_call_id": call_id, "content": content}
            for link in objects(result.get("subagent_trajectory_ref")):
                if link.get("trajectory_id") not in inner:
                    raise ValueError("the trajectory of a subagent that it ran is in another file")
                if own := inner[link.get("trajectory_id")]:
                    inner[link.get("trajectory_id")] = {}  # a second link adds nothing
                    yield from _messages(own, objects(own.get("steps")), has_words=False)
