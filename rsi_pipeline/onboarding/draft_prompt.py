"""Finds the agent's prompt in its traces."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby, pairwise

from more_itertools import take

from rsi_pipeline.core.logged_prompts import are_alike, only, shared_lines, time_of, varies
from rsi_pipeline.core.records import Trace

NEWEST = 200
DAYS = 7
FEW = 4  # subjects


def find_prompt(traces: list[Trace], redact: Callable[[str], str]) -> tuple[str | None, list[str]]:
    """Gives the prompt, if there is one, and warnings about it."""
    every = sorted((trace for trace in traces if trace.prompt), key=time_of)[::-1]
    logged = every[:NEWEST]
    if not logged:
        return None, ["No trace holds a system prompt. Put yours in prompt.md."]
    if varies(logged):  # a side call's prompt may be among them
        groups = [list(_like(str(p), logged)) for p in dict.fromkeys(t.prompt for t in logged)]
        logged = max(groups, key=lambda group: sum(len(str(trace.prompt)) for trace in group))
    daily = _if_daily(str(logged[0].prompt), every)
    logged, notes = daily or logged, []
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
    if len(given) >= min(FEW + 1, subjects) and not (daily or varies(logged)):
        if (versions := len(set(texts))) > 1:
            notes.append(f"The newest traces hold {versions} prompts; prompt.md has the newest.")
        return redact(texts[0]), notes  # it goes into the repository
    notes.append(
        "The prompt differs from run to run, so prompt.md has only the lines that they share, and "
        "a placeholder for each other part. Replace it with your template."
    )
    return redact(_template(texts[0], shared_lines(logged))) or None, notes


def _if_daily(prompt: str, newest_first: list[Trace]) -> list[Trace]:
    """A few traces of each recent day if this prompt changes daily, as with a date in it."""
    by_day = groupby(newest_first, lambda trace: time_of(trace).date())
    samples = (take(NEWEST // DAYS, _like(prompt, own)) for _, own in by_day)
    days = take(DAYS, filter(None, samples))
    changes = [a[0].prompt != b[0].prompt for a, b in pairwise(days)]
    return [trace for day in days for trace in day] if changes[1:] and all(changes) else []


def _like(prompt: str, others: Iterable[Trace]) -> Iterator[Trace]:
    return (other for other in others if are_alike(prompt, str(other.prompt)))


def _template(prompt: str, shared: set[str]) -> str:
    if not only(shared, prompt).strip():
        return ""
    # Varying lines with only blank lines between them become one placeholder.
    marked = (line if line in shared or not line.strip() else "\0" for line in prompt.splitlines())
    numbers = count(1)
    return re.sub(r"\0(?:\s*\0)*", lambda _: f"{{part_{next(numbers)}}}", "\n".join(marked)).strip()
