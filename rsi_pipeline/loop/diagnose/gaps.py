"""Says what the rubric misses, going by disliked traces that it passed, and drafts a dimension."""

import re
from datetime import date

import yaml
from more_itertools import map_reduce

from rsi_pipeline.core.records import Issue, Record
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.store import Store

LEAST_SUBJECTS, EXAMPLES = 3, 3


class Gap(Record):
    id: str
    title: str
    subjects: int
    examples: list[str]  # ids of traces
    dimension: str  # YAML, for a person to add to the rubric


def gaps_of(rubric: Rubric, store: Store, first: date, last: date) -> list[Gap]:
    """The largest first. A gap ends when it is dismissed, or the rubric has its dimension."""
    decisions, gaps = store.decisions(), []
    rows = [(who, d) for who, d in store.feedback.diagnoses(first, last) if d.issue_id]
    for name, own in map_reduce(rows, lambda row: decisions.root(row[1].issue_id or "")).items():
        issue, traces = decisions.issue(name), {who: each.trace_id for who, each in own}
        is_added = any(each.endswith(f"_{name[:4]}") for each in rubric.names())
        is_over = is_added or decisions.is_dismissed(name)
        if len(traces) >= LEAST_SUBJECTS and not (issue.is_other or is_over):
            about = {"subjects": len(traces), "examples": list(traces.values())[:EXAMPLES]}
            gaps.append(Gap(id=name, title=issue.title, dimension=_draft(issue), **about))
    return sorted(gaps, key=lambda gap: (-gap.subjects, gap.id))


def _name(issue: Issue) -> str:
    return "_".join(["never", *re.findall(r"[a-z]+", issue.title.lower())[:4], issue.id[:4]])


def _draft(issue: Issue) -> str:
    question = {"ask": f"Does the agent make this mistake: {issue.title}?", "expect": False}
    dimension = {
        "name": _name(issue),
        "description": f"The agent never makes this mistake: {issue.definition or issue.title}",
        "checklist": {"questions": [question]},
    }
    return yaml.safe_dump([dimension], sort_keys=False, allow_unicode=True, width=88)
