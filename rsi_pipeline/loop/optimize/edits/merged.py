"""Rewords or deletes the dimension's last merged rule, which may be the cause or just useless."""

from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.edits.rules import write_rule


def drafts(brief: Brief) -> list[Draft]:
    present, name = rules_in(brief.prompt), brief.dimension.name
    merged = [rule.text for rule in brief.problem.history.merged if rule.issue.dimension == name]
    if not (old := next((text for text in reversed(merged) if text in present), None)):
        return []
    reworded = Draft([lambda: write_rule(brief, 0).but(replaces=old)])
    return [reworded, Draft([lambda: brief.rule("", replaces=old)])]
