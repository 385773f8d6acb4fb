"""Lets a strong proposer rewrite the section that holds a blamed line."""

import re
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import dspy

from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft

LONGEST = 4000  # characters
ROW = re.compile(r"[^\n]*\S[^\n]*\n(?:[^\S\n]*\n)*")  # with the blank ones after it


class RewriteSection(dspy.Signature):
    """This section of an agent's instructions leads it into the failures. Reruns point to the
    blamed lines. Rewrite the section so that it leads to the right answers, on new cases too. Keep
    its language, voice, format and placeholders, and copy every line that is right exactly as it
    is. Do not copy names or sentences from the failures."""

    section: str = dspy.InputField()
    blamed_lines: list[str] = dspy.InputField()
    diagnoses: list[str] = dspy.InputField()
    failures: list[dict[str, Any]] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    new_section: str = dspy.OutputField(desc="The whole section, with its line breaks.")


def drafts(brief: Brief) -> list[Draft]:
    """A small model would garble the lines that are right."""
    lines = [line for line in brief.suspects if not line.describes]
    if not lines or brief.problem.gateway.models.proposer.is_local:
        return []
    holding = (text.strip() for text in brief.sections if lines[0].text in text)
    section = next((text for text in holding if "\n" in text and len(text) <= LONGEST), None)
    has_room = brief.is_sure or brief.room > 2
    return (
        [Draft([partial(_write, brief, section, lines[0].number)])] if section and has_room else []
    )


def _write(brief: Brief, section: str, near: int) -> Rule:
    blamed = brief.target.blame.lines if brief.target.blame else []
    told = [f"{each.text} ({each.evidence})" for each in blamed]
    inputs = {"section": section.replace("\r\n", "\n"), "blamed_lines": told}
    text = brief.in_its_voice(RewriteSection, inputs, 0, section)
    return brief.rule(_spaced_as(section, text), replaces=section, near=near)


def _spaced_as(old: str, new: str) -> str:
    """A model loses indents, blank lines and line ends, which must stay where no word changes."""
    newline = "\r\n" if "\r\n" in old else "\n"
    was, now = ROW.findall(old + newline), [row for row in new.splitlines() if row.strip()]
    matcher = SequenceMatcher(None, [r.strip() for r in was], [r.strip() for r in now], False)
    pieces: list[str] = []
    for _, start, end, first, last in matcher.get_opcodes():
        if end - start == last - first:
            pairs = zip(was[start:end], now[first:last], strict=True)
            pieces += [row.replace(row.strip(), text.strip()) for row, text in pairs]
        else:
            pieces += [row + newline for row in now[first:last]]
    return "".join(pieces).rstrip()
