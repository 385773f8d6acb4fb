"""Finds the agent's prompt in its traces."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from rsi_pipeline.records import Trace

NEWEST = 200
FEW = 4  # subjects
SHARED = 0.8  # of the subjects, for a line to be the template's and not a user's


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
    # A prompt that few subjects were given may have been filled with their details.
    given = {trace.subject for trace in logged if trace.prompt == texts[0]}
    subjects = len({trace.subject for trace in logged})
    if len(given) > FEW or len(given) == subjects:
        if (versions := len(set(texts))) > 1:
            notes.append(f"The newest traces hold {versions} prompts; prompt.md has the newest.")
        return redact(texts[0]), notes  # it goes into the repository
    held = {(t.subject, line) for t in logged for line in str(t.prompt).splitlines()}
    lines = Counter(line for _, line in held)
    shared = "\n".join(line for line in texts[0].splitlines() if lines[line] >= SHARED * subjects)
    notes.append(
        "The prompt differs from run to run, so prompt.md has only the lines that they share. "
        "Replace it with your template."
    )
    return redact(shared).strip() or None, notes
