"""Finds the agent's prompt in its traces."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from rsi_pipeline.records import Trace

NEWEST = 200
SHARED = 0.8  # of the traces, for a line to be the template's and not a user's


def find_prompt(traces: list[Trace], redact: Callable[[str], str]) -> tuple[str | None, list[str]]:
    """Also gives what a person should know about it."""
    logged = [trace for trace in traces if trace.prompt]
    logged.sort(key=lambda trace: trace.time or datetime.min.replace(tzinfo=UTC))
    logged = logged[: -NEWEST - 1 : -1]
    if not logged:
        return None, ["No trace holds a system prompt. Put yours in prompt.md."]
    notes = []
    if (most := max(len({p.prompt for p in t.parts if p.prompt}) for t in logged)) > 1:
        notes.append(
            f"A run uses up to {most} prompts, and prompt.md has the first. "
            "To improve them all, list them under `components` in agent.yaml."
        )
    texts = [str(trace.prompt) for trace in logged]
    if redact(texts[0]) != texts[0]:
        notes.append("prompt.md has stand-ins for redacted values. Put back those that are yours.")
    if (versions := len(set(texts))) <= max(len(texts) / 2, 1):
        if versions > 1:
            notes.append(f"The traces hold {versions} prompts; prompt.md has the newest.")
        return redact(texts[0]), notes  # it goes into the repository
    lines = Counter(line for text in texts for line in set(text.splitlines()))
    shared = "\n".join(line for line in texts[0].splitlines() if lines[line] >= SHARED * len(texts))
    notes.append(
        "The prompt differs from run to run, so prompt.md has only the lines that they share. "
        "Replace it with your template."
    )
    return redact(shared).strip() or None, notes
