"""Takes text out of the store: because it is old, or because it is one subject's."""

from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any

import sqlalchemy as sa
from more_itertools import chunked

from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.subjects import review_subject
from rsi_pipeline.store import tables as t
from rsi_pipeline.store.feedback import has_no_trace
from rsi_pipeline.store.marks import Marks
from rsi_pipeline.store.pieces import Pieces
from rsi_pipeline.store.weekly import WeeklyRows

REMOVED = "(removed)"
BATCH = 500
Body = dict[str, Any]


class Removal(WeeklyRows):
    def expire(self, first_kept: date) -> dict[str, int]:
        """Regression cases, the review queue and corrected failures are test sets, and stay."""
        old = self.select(t.traces, t.traces.c.id).where(t.traces.c.week < first_kept)
        kept = (t.traces.c.id.not_in(self.select(x, x.c.trace_id)) for x in (t.cases, t.queue))
        ids = self.bodies(old.where(~t.traces.c.expired, *kept))
        for part in chunked(ids, BATCH):
            with self.changing(self.weeks_of(t.traces.c.id, part)) as db:
                self.rewrite(db, t.traces, _bare, t.traces.c.id.in_(part))
                db.execute(self.update(t.traces, t.traces.c.id.in_(part)).values(expired=True))
                self._blank(db, t.scores, t.scores.c.trace_id.in_(part), note=REMOVED)
                self._blank(db, t.feedback, t.feedback.c.trace_id.in_(part), comment="")
                theirs = t.diagnoses.c.trace_id.in_(part)
                self._blank(db, t.diagnoses, theirs, sentence=REMOVED, quotation="")
                db.execute(self.delete(t.spans, t.spans.c.trace_id.in_(part)))
        with self.db.transaction() as db:
            self.rewrite(db, t.trials, partial(_without_examples, set(ids)))
            Pieces(self.db, self.agent).sweep(db)

        moment = datetime.combine(first_kept, time(), UTC).timestamp()
        query = self.select(t.failures, t.failures.c.id).where(
            t.failures.c.at < moment,
            t.failures.c.corrected.is_(None),
            t.failures.c.body["error"].as_string() != REMOVED,
        )
        for part in chunked(failures := self.bodies(query), BATCH):
            with self.db.transaction() as db:
                chosen = t.failures.c.id.in_(part)
                db.execute(self.delete(t.failures, chosen & t.failures.c.cluster.is_(None)))
                self.rewrite(db, t.failures, _bare_failure, chosen)
        with self.db.transaction() as db:
            db.execute(self.delete(t.spans, t.spans.c.arrived < moment))
            replies = db.execute(self.delete(t.replies, t.replies.c.at < moment)).rowcount
        return {"traces": len(ids), "failures": len(failures), "replies": replies}

    def weeks_with(self, subjects: set[str]) -> set[date]:
        return self.weeks_of(t.traces.c.subject, subjects)

    def erase(self, subjects: set[str], runs: list[str]) -> tuple[list[str], list[str], set[str]]:
        """Gives the ids of the erased traces and failures, and texts about them.

        `runs` are the ids that only their spans show to belong to these subjects.
        """
        theirs = t.traces.c.subject.in_(subjects) | t.traces.c.id.in_(runs)
        own = self.select(t.traces, t.traces.c.id).where(theirs)
        ids = sorted({*self.bodies(own), *runs})
        weeks = self.weeks_of(t.traces.c.id, ids)
        of_run = t.failures.c.body["trace_id"].as_string()
        failed = t.failures.c.subject.in_(subjects) | of_run.in_(own) | of_run.in_(runs)
        failures = self.bodies(self.select(t.failures).where(failed))
        signed = {name: Marks(self.db, self.agent).signed(name) for name in subjects}
        signed |= {review_subject(name): review_subject(signed[name]) for name in subjects}
        with self.db.transaction() as db:  # these may be theirs even if no trace is left
            self._blank(db, t.feedback, has_no_trace(), comment="")
            for table in (t.trials, t.rounds):
                self.rewrite(db, table, lambda body: _unnamed(body, signed, set(ids)))
        if not (ids or failures):
            return [], [], set()
        diagnoses = self.bodies(self.select(t.diagnoses).where(t.diagnoses.c.trace_id.in_(own)))
        # A model's sentence about them may have been copied to an issue or a cluster.
        said = {d["sentence"] for d in diagnoses} | {f["error"] for f in failures}
        said |= {f["label"]["description"] for f in failures if f["label"]}
        touched = {each.get("issue_id") for each in diagnoses}
        with self.changing(weeks) as db:
            db.execute(self.delete(t.failures, failed))
            for table in (t.scores, t.diagnoses, t.spans, t.cases, t.queue, t.feedback):
                db.execute(self.delete(table, table.c.trace_id.in_(own)))
            db.execute(self.delete(t.reviews, t.reviews.c.body["trace_id"].as_string().in_(own)))
            db.execute(self.delete(t.spans, t.spans.c.trace_id.in_(runs)))
            db.execute(self.delete(t.traces, theirs))
            Pieces(self.db, self.agent).sweep(db)
            # Nothing says which subject a cached reply or a summary came from, so all go.
            for table in (t.replies, t.summaries, t.studies):
                db.execute(self.delete(table))
            repeats_it = t.diagnoses.c.body["sentence"].as_string().in_(said)
            self._blank(db, t.diagnoses, repeats_it, sentence=REMOVED)
            self.rewrite(db, t.issues, lambda issue: _issue_without(issue, said, touched))
            self.rewrite(db, t.clusters, lambda c: self._cluster_without(db, c, said))
        return ids, [failure["id"] for failure in failures], said

    def _cluster_without(self, db: sa.Connection, cluster: Body, said: set[str]) -> Body:
        if not {cluster["description"], cluster["error"]} & {*said, *map(_line, said)}:
            return cluster
        others = self.select(t.failures).where(t.failures.c.cluster == cluster["id"])
        oldest = db.scalar(others.order_by(t.failures.c.at).limit(1)) or {"error": REMOVED}
        error = _line(oldest["error"])
        description = (oldest.get("label") or {}).get("description", error)
        return cluster | {"error": error, "description": description, "suggestion": None}

    def _blank(self, db: sa.Connection, table: sa.Table, condition: Any, **texts: str) -> None:
        self.rewrite(db, table, lambda body: body | texts, condition)


def _line(text: str) -> str:
    return one_line(text, 300)


def _bare(trace: Body) -> Body:
    counted = ("id", "subject", "time", "prompt_version", "sample_rate", "tokens")
    return {name: trace[name] for name in counted if name in trace} | {"input": REMOVED}


def _without_examples(ids: set[str], trial: Body) -> Body:
    kept = [each for each in trial.get("examples", []) if each["trace_id"] not in ids]
    return trial | {"examples": kept} if trial.get("examples") else trial


def _bare_failure(failure: Body) -> Body:
    label = failure["label"] and failure["label"] | {"description": REMOVED}
    return failure | {"error": REMOVED, "stack": "", "evidence": {}, "input": None, "label": label}


def _issue_without(issue: Body, said: set[str], touched: set[str]) -> Body:
    """Removes the erased sentences. A title holds one only if naming the issue failed.

    A definition may have been written from one, so those of the `touched` issues go.
    """
    is_copied = issue["title"] in {one_line(text, 120) for text in said}
    title = f"Issue {issue['id']}" if is_copied else issue["title"]
    summary = title if issue["summary"] in said else issue["summary"]
    is_touched = issue["id"] in touched or summary != issue["summary"]
    return issue | {"title": title, "summary": summary} | ({"definition": ""} if is_touched else {})


def _unnamed(value: Any, subjects: dict[str, str], ids: set[str]) -> Any:
    """Makes a verdict's pairs anonymous, and blanks refused rules, which may quote anyone."""
    if isinstance(value, list):
        kept = (v for v in value if not (isinstance(v, dict) and v.get("trace_id") in ids))
        return [_unnamed(item, subjects, ids) for item in kept]
    if not isinstance(value, dict):
        return value
    if value.get("subject") in subjects:
        return value | {"subject": subjects[value["subject"]], "trace": "", "question": ""}
    if ids and value.get("outcome") == "refused":
        return value | {"text": REMOVED, "detail": REMOVED}
    return {key: _unnamed(item, subjects, ids) for key, item in value.items()}
