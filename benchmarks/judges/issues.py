"""Runs L1, L2 and the grouping on two weeks of planted faults, and holds the issues to them."""

import json
import random
from collections import Counter
from datetime import date
from itertools import count

from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.judges.bench import Bench, share, table
from benchmarks.judges.desks import BANK, HOTEL, SHOP, Desk
from rsi_pipeline.core.records import Diagnosis
from rsi_pipeline.core.subjects import is_heldout
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop.diagnose.causes import Case, diagnose
from rsi_pipeline.loop.diagnose.labels import label_week
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.loop.judge.weeks import score_weeks
from rsi_pipeline.session import Session

WEEKS = date(2026, 1, 5), date(2026, 1, 5) + WEEK


def report(bench: Bench, each: int, tuning: bool) -> str:
    desks = {"hotel": HOTEL, "shop": SHOP} if tuning else {"bank": BANK}
    return "\n".join(_report(bench, name, desk, each) for name, desk in desks.items())


def _report(bench: Bench, name: str, desk: Desk, each: int) -> str:
    rows, kinds = _traffic(desk, each)
    with bench.session(name, desk.rubric, desk.prompt, traces="traces.jsonl") as run:
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        (run.agent.folder / "traces.jsonl").write_text(lines, "utf-8")
        import_traces(run.agent, store := run.store)
        for week in WEEKS:
            score_weeks(store, run.judge, run.plan(), [week])
            _diagnose_all(run, week, desk.prompt)
            label_week(store, run.judge, run.plan(), week, desk.prompt)
        first, second = ([d for d in store.findings.diagnoses(w, w) if d.cause] for w in WEEKS)
        issues = {issue.id: issue for issue in store.findings.issues()}
    found = first + second
    named = [each for each in found if each.issue_id and not issues[each.issue_id].is_other]
    known = {each.issue_id for each in first if each in named}
    right = _matched(named, kinds)
    members = {i: Counter(kinds[d.trace_id] for d in found if d.issue_id == i) for i in issues}
    listed = [[issues[i].title, issues[i].cause, dict(own)] for i, own in members.items() if own]
    return (
        f"{len(found)} of {len(rows)} faults were diagnosed, in {len(listed)} issues.\n"
        f"In the right issue: {share(n < right for n in range(len(found)))}.\n"
        f"Of the second week's, in known issues: {share(d.issue_id in known for d in second)}.\n\n"
        + table(["Issue", "Cause", "Planted faults"], listed)
    )


def _diagnose_all(run: Session, week: date, prompt: str) -> None:
    """From L1's note, whatever its level and with no regrade, so that every fault is grouped."""
    findings = run.store.findings
    done = {each.trace_id for each in findings.diagnoses(week, week)}
    scores = [score for score in findings.scores(week) if score.trace_id not in done]
    traces = run.store.traces.by_id([score.trace_id for score in scores])
    cases = [Case(traces[score.trace_id], score, score.note) for score in scores]
    found = run.gateway.map(lambda case: diagnose(run.judge, case, prompt), cases, "L2")
    findings.save_diagnoses(list(filter(None, found)))


def _traffic(desk: Desk, each: int) -> tuple[list[dict], dict[str, str]]:
    """No subject is held out, since L2 would not read it."""
    subjects = (name for n in count() if not is_heldout(name := f"customer-{n}"))
    rng, rows, kinds = random.Random(0), [], {}
    for week in WEEKS:
        for kind in list(desk.faults) * each:
            kinds[name := next(subjects)] = kind
            rows.append({"id": name, "subject": name, "time": str(week)} | desk.row(kind, rng))
    return rows, kinds


def _matched(diagnoses: list[Diagnosis], kinds: dict[str, str]) -> int:
    """Each kind has one right issue, which no other kind shares."""
    planted = [kinds[each.trace_id] for each in diagnoses]
    counts = contingency_matrix(planted, [each.issue_id for each in diagnoses])
    return int(counts[linear_sum_assignment(counts, maximize=True)].sum())
