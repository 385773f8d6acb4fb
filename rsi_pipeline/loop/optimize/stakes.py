"""Marks the rules that may weaken a line about safety, money or the law."""

import re
from typing import Literal

import dspy
import regex

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import shorten
from rsi_pipeline.core.lines import lines_in
from rsi_pipeline.core.records import Rule
from rsi_pipeline.loop.optimize.likeness import most_like
from rsi_pipeline.loop.optimize.problem import Problem
from rsi_pipeline.models.tasks import ask

# No model is trusted to clear a change to a line that has one of these words.
WORDS = {
    "safety": r"safe(ty|ly)?|danger\w*|emergenc\w+|(self.)?harm\w*|suicid\w+|medic\w+|allerg\w+"
    r"|weapons?|minors?|passwords?|identity|verif\w+|fraud\w*|secur\w+|confirm\w*|abus\w+",
    "the law": r"(il)?legal\w*|laws?|lawyers?|regulat\w+|complian\w+|gdpr|hipaa|privacy|consent"
    r"|liab\w+|personal data|warrant(y|ies)|contracts?",
    "money": r"refund\w*|pay(s|ments?|ing)?|prices?|fees?|charg\w+|discounts?|compensat\w+|costs?"
    r"|money|invoices?|vouchers?|credits?|usd|eur|gbp|dollars?|euros?|paid|pounds?|yen",
}
CURRENCY = r"(?:\p{Sc}|[円元圓원]|(?<![A-Za-z])(?:CHF|JPY|CNY|INR|AUD|CAD|SEK|NOK|DKK|Rs|kr|zł)\b)"
UNREAD = "something that no model could read, which may be safety, money or the law"
NEAREST, LINE_CHARACTERS = 8, 2000


class Stakes(dspy.Signature):
    """An agent's instructions are being edited. Say whether the edit removes, loosens or makes an
    exception to a line that is about people's safety, about money, or about the law."""

    other_lines: list[str] = dspy.InputField()
    removed: str = dspy.InputField()
    added: str = dspy.InputField()
    weakens: Literal["nothing", "safety", "money", "the law"] = dspy.OutputField(
        desc="What the weakened line is about, or nothing."
    )


def with_stakes(problem: Problem, rules: list[Rule]) -> list[Rule]:
    lines = [line.text for line in lines_in(problem.baseline.prompt)]

    def mark(rule: Rule) -> Rule:
        if rule.defines:
            return rule
        if topic := _topic(_touched(rule)):
            return rule.but(weakens=topic)
        near = [lines[n] for n in most_like(lines, [rule.text])[:NEAREST] if rule.text]
        inputs = {
            "other_lines": [shorten(x, LINE_CHARACTERS) for x in near if x != rule.replaces]
            or None,
            "removed": rule.replaces or None,
            "added": rule.text or None,
        }
        try:
            found = ask(problem.gateway, "proposer", Stakes, inputs, scope=problem.adapter.scope)
        except (BadReply, CallFailed):
            return rule.but(weakens=UNREAD if rule.replaces else _topic(rule.text))
        return rule if found["weakens"] == "nothing" else rule.but(weakens=found["weakens"])

    return problem.gateway.map(mark, rules, "Reading the edit for risks")


def _touched(rule: Rule) -> str:
    """The old lines that do not stay as they are, since a rewritten section keeps most of its."""
    old, kept = lines_in(rule.replaces), {line.text for line in lines_in(rule.text)}
    changed = [line.text for line in old if line.text not in kept]
    rows = set(rule.text.splitlines())  # headings and labels are no lines, yet they can matter
    others = [r for r in rule.replaces.splitlines() if not any(x.text in r for x in old)]
    changed += [row for row in others if row.strip() and row not in rows]
    return "\n".join(changed) if changed and not rule.describes else rule.replaces


def _topic(text: str) -> str:
    found = (topic for topic, own in WORDS.items() if re.search(rf"(?i)\b(?:{own})\b", text))
    return next(found, "money" if regex.search(rf"{CURRENCY} ?\d|\d ?{CURRENCY}", text) else "")
