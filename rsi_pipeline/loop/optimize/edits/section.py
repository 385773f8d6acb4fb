"""Lets a strong proposer rewrite the section that holds a blamed line."""

from functools import partial
from typing import Any

import dspy

from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft

LONGEST = 4000  # characters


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
    # A model drops the spaces at the end of a line, which must stay where nothing else changes.
    known = {row.rstrip(): row for row in section.splitlines()}
    rows = (known.get(row.rstrip(), row) for row in text.splitlines())
    return brief.rule(
        ("\r\n" if "\r\n" in section else "\n").join(rows), replaces=section, near=near
    )
