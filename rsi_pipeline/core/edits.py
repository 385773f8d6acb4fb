"""Makes an edit in a prompt, and takes a candidate's back."""

from collections import Counter

from rsi_pipeline.core.lines import inserted, replaced
from rsi_pipeline.core.logged_prompts import patched
from rsi_pipeline.core.prompts import alone, parted, with_component, with_rule, within
from rsi_pipeline.core.records import Candidate


def edited(prompt: str, text: str, replaces: str = "", after: str = "", near: int = 0) -> str:
    """Adds a line, or rewords the one that it replaces, or with no text deletes that."""
    if replaces:
        return replaced(prompt, replaces, text, near)
    return (after and inserted(prompt, text, after, near)) or with_rule(prompt, text)


def without_edits(prompt: str, candidate: Candidate) -> str | None:
    """The prompt with a candidate's edits taken back, or None if a person has changed them."""
    if prompt == candidate.prompt:
        return candidate.baseline
    if candidate.component not in parted(prompt):
        return None
    edit, text = alone(candidate), within(prompt, candidate.component)
    newline = "\r\n" if "\r\n" in text else "\n"
    found = patched(text.replace(newline, "\n"), edit.prompt, edit.baseline, are_filled=True)
    now, once, was = (Counter(each.splitlines()) for each in (text, edit.prompt, edit.baseline))
    if any(row.strip() and now[row] >= was[row] for row in was - once):
        return None  # a deleted line is back already
    return found and with_component(prompt, candidate.component, found.replace("\n", newline))
