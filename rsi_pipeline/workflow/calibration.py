"""A round for the judges: from their faults to a verdict on one edit of the rubric."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import replace

import yaml

from rsi_pipeline.calibrate import guidance
from rsi_pipeline.calibrate.faults import Faults
from rsi_pipeline.calibrate.gate import JudgeValidator
from rsi_pipeline.calibrate.guidance import L2
from rsi_pipeline.calibrate.queue import TUNING_SHARE, Key, review_subject, ticket
from rsi_pipeline.calibrate.referee import Referee, Reviewed
from rsi_pipeline.optimize.adapter import Adapter
from rsi_pipeline.optimize.proposer import Target
from rsi_pipeline.optimize.search import Rows
from rsi_pipeline.prompts import rules_in
from rsi_pipeline.records import Issue, Round, Trace
from rsi_pipeline.subjects import HELDOUT_SHARE, split_of
from rsi_pipeline.text import count, digest
from rsi_pipeline.validate.lineup import Pool, distinct
from rsi_pipeline.validate.pairs import scope_of
from rsi_pipeline.workflow import (
    agreement,
    candidates,
    disagreements,
    proposals,
    retiring,
    searching,
    strays,
    validation,
)
from rsi_pipeline.workflow.session import Session

ReviewedRows = dict[Key, Reviewed]


def calibrate(session: Session, only: str | None = None) -> Round:
    """`only` is a dimension, or L2."""
    rows, rounds = disagreements.reviewed_rows(session), session.judge_rounds
    with session.working_on("judge_edits", lock="round"):
        rounds.save(round_ := _round(session, rows, only))
        trial = rounds.trial(round_.candidate_id)
        if trial and trial.is_under_test:
            (target,) = trial.candidate.aim
            heldout = _heldout(rows.get(target, {}), agreement.random_chances(session))
            referee = Referee(session.judge, target, heldout)
            pool = Pool.of(referee.questions())
            validator = JudgeValidator(referee.run_rubric, referee, session.config.gate, pool)
            session.ledger.work = scope_of(trial.candidate)
            rounds.save_trial(validation.weigh(rounds, validator, trial))
    return round_


def _round(session: Session, rows: dict[str, ReviewedRows], only: str | None) -> Round:
    proposals.refresh(session)
    if held := strays.why_held(session):
        return _idle(held)
    if not rows:
        return _idle("There are no reviews yet. `rsi reviews` or the review page collects them.")
    if pending := proposals.pending(session.rounds):
        return _idle(
            f"An edit to the agent awaits a person: {pending}. No judge changes till then."
        )
    text = session.rubric_host.baseline()
    if not _is_todays(session, text):
        return _idle("The rubric here differs from the base branch's. Pull, or push your changes.")
    retiring.retire_changed(session.judge_rounds, text, retiring.judges_setup(session), list(rows))
    if going_on := candidates.unfinished(session.judge_rounds):
        return going_on

    faults = (session.reviews.study(Faults) or Faults()).faults
    sizes = Counter(dict.fromkeys([only] if only else rows, 0))
    sizes.update(f.dimension for f in faults if f.dimension in sizes for _ in f.rows)
    ready, reasons, random = {}, [], agreement.random_chances(session)
    for target, size in sizes.most_common():
        theirs = rows.get(target, {})
        name = digest(
            target,
            text,
            retiring.judges_setup(session),
            session.config.search,
            _said(theirs),
            length=12,
        )
        reason = _obstacle(session, target, theirs, size, session.judge_rounds.get(name))
        if reason := reason or _shortage(session, target, theirs, random):
            reasons.append(f"{target}: {reason}")
        else:
            ready[name] = target
    if not ready:
        return _idle("No judge is edited.\n\n" + "\n".join(f"- {reason}" for reason in reasons))
    # A judge that no edit mended on these reviews lets the others go first.
    name = min(ready, key=lambda name: session.judge_rounds.get(name) is not None)
    return _search(session, name, text, ready[name], rows[ready[name]])


def _obstacle(
    session: Session, target: str, rows: ReviewedRows, faulty_rows: int, same: Round | None
) -> str | None:
    if not rows:
        return "it has no reviews."
    if not faulty_rows:
        return "no fault was found in the train and dev reviews."
    if target != L2 and session.agent.rubric.dimension(target).is_coded:
        return "code gives its score, so a person must mend the check."
    if same and same.candidate_id:
        return "no review has changed since its last edit was tested."
    return None


def _shortage(
    session: Session, target: str, rows: ReviewedRows, random: Container[Key]
) -> str | None:
    asked = Referee(session.judge, target, _heldout(rows, random)).questions()
    have = len(distinct(Pool.of(asked).cards))
    if (missing := session.config.gate.min_pairs - have) <= 0:
        return None
    more = math.ceil(missing / HELDOUT_SHARE / (1 if target == L2 else 1 - TUNING_SHARE))
    lack = (
        f"its random reviews hold {count(have, 'held-out subject')}, and the gate needs "
        f"{have + missing}."
    )
    if target == L2:
        return f"{lack} Give causes for about {more} more low scores."
    how = f"Review about {more} more: `rsi reviews DIR --draw {more} --dimension {target}`."
    there = sum(n for (name, _), n in session.totals.scored().items() if name == target)
    if more + len(rows) > there * (1 - HELDOUT_SHARE):
        how += " There are too few traces for that yet."
    return f"{lack} {how}"


def _search(session: Session, name: str, text: str, target: str, rows: ReviewedRows) -> Round:
    referee, rounds = Referee(session.judge, target, rows), session.judge_rounds
    surveyed = disagreements.survey(referee)
    train, dev = searching.train_and_dev(session, [result.asked for result in surveyed])
    if not (turns := _turns(session, target, train)) or not dev:
        return _idle(f"{target} has too few train or dev reviews to try an edit. Review more.")
    found = searching.optimise(
        session,
        rounds,
        name,
        Adapter(referee.run_instructions, referee, f"search {name}"),
        referee.instructions(),
        turns,
        Rows(train, dev, surveyed),
        [row.trace for row in rows.values()],
    )
    if found.rules:
        edited = guidance.rewritten(text, target, rules_in(found.prompt))
        reason = found.reason.replace("quality", f"agreement on {target}")
        found = replace(found, prompt=edited, reason=reason, mended=[])
    return candidates.record(rounds, name, found, text, retiring.judges_setup(session), "rubric")


def _turns(session: Session, target: str, train: list[Trace]) -> list[list[Target]]:
    turns = [
        [Target(Issue(**fault.model_dump()), fault.subjects, showing)]
        for fault in (session.reviews.study(Faults) or Faults()).faults
        if fault.dimension == target
        if (showing := [row for row in train if row.id in fault.rows])
    ]
    return turns[: session.config.search.issues]


def _heldout(rows: ReviewedRows, random: Container[Key]) -> ReviewedRows:
    """A row that was chosen for being hard proves nothing about the others."""
    return {
        key: row
        for key, row in rows.items()
        if key in random and split_of(review_subject(row.trace.subject)) == "heldout"
    }


def _said(rows: ReviewedRows) -> list[object]:
    return [[ticket(k), [[r.level, r.cause] for r in row.reviews]] for k, row in rows.items()]


def _is_todays(session: Session, text: str) -> bool:
    try:
        return guidance.parse(text) == session.agent.rubric
    except (yaml.YAMLError, ValueError):
        return False


def _idle(reason: str) -> Round:
    return Round(id="idle", reason=reason)
