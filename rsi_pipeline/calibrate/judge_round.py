"""A round for the judges: from their faults to a verdict on one edit of the rubric."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from datetime import UTC, datetime

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count, digest
from rsi_pipeline.calibrate import anchors, cutoffs, due, guidance
from rsi_pipeline.calibrate.faults import Fault, Faults, reviewed_rows, survey
from rsi_pipeline.calibrate.gate import JudgeValidator
from rsi_pipeline.calibrate.referee import Referee, Reviewed
from rsi_pipeline.config import AgentConfig, Gate
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.core.records import Issue, Round, Trace
from rsi_pipeline.core.subjects import HELDOUT_SHARE, review_subject, split_of
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.optimize.adapter import Adapter
from rsi_pipeline.loop.optimize.candidates import record, unfinished
from rsi_pipeline.loop.optimize.problem import Problem, Target, history_of
from rsi_pipeline.loop.optimize.rows import Rows, train_and_dev
from rsi_pipeline.loop.optimize.search import optimize
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.loop.publish import hosts, proposals
from rsi_pipeline.loop.validate.lineup import Pool, distinct
from rsi_pipeline.loop.validate.orphans import why_held
from rsi_pipeline.loop.validate.pairs import scope_of
from rsi_pipeline.loop.validate.retire import judges_setup, retire_changed
from rsi_pipeline.loop.validate.trial import weigh
from rsi_pipeline.reviews import agreement
from rsi_pipeline.reviews.queue import TUNING_SHARE, Key, ticket
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

ReviewedRows = dict[Key, Reviewed]
IDLE = "idle"  # the id of a round that sought no edit
RUBRIC_DIFFERS = "The rubric here differs from the base branch's. Pull, or push your changes."


def calibrate(
    agent: Agent, store: Store, judge: Judge, program: Program, only: str | None = None
) -> Round:
    """`only` is a dimension, or L2."""
    began = datetime.now(UTC)
    rows, rounds = reviewed_rows(store, judge, program), store.judge_rounds
    with store.working_on("judge_edits", lock="round"):
        if why_not := _blocked(agent, store, program, rows):
            rounds.save(round_ := _idle(why_not))
            return round_
        text = hosts.of_rubric(agent, store.home).baseline()
        if not guidance.parses_to(text, agent.rubric):
            rounds.save(round_ := _idle(RUBRIC_DIFFERS))
            return round_
        is_free = not proposals.pending(rounds)
        rounds.save(round_ := _round(agent, store, judge, text, rows, only))
        trial = rounds.trial(round_.candidate_id)
        if trial and trial.is_under_test:
            (target,) = trial.candidate.aim
            heldout = _heldout(rows.get(target, {}), agreement.random_chances(agent.rubric, store))
            referee = Referee(judge, target, heldout)
            pool = Pool.of(referee.questions())
            validator = JudgeValidator(referee.run_rubric, referee, agent.config.gate, pool)
            store.ledger.work = scope_of(trial.candidate)
            rounds.save_trial(weigh(rounds, validator, trial))
        if is_free and (name := trial.candidate.aim[0] if trial else only):
            due.note_run(store, name, began, has_tried=round_.id != IDLE)
    return round_


def _blocked(
    agent: Agent, store: Store, program: Program, rows: dict[str, ReviewedRows]
) -> str | None:
    proposals.refresh(agent, store, program)
    if held := why_held(agent.rubric, store):
        return held
    if not rows:
        return "There are no reviews yet. `rsi reviews` or the review page collects them."
    if pending := proposals.pending(store.rounds):
        return f"An edit to the agent awaits a person: {pending}. No judge changes till then."
    return None


def _round(
    agent: Agent,
    store: Store,
    judge: Judge,
    text: str,
    rows: dict[str, ReviewedRows],
    only: str | None,
) -> Round:
    setup = judges_setup(agent.config, judge)
    retire_changed(store.judge_rounds, text, setup, list(rows))
    if going_on := unfinished(store.judge_rounds, only):
        return going_on

    sizes = Counter(dict.fromkeys([only] if only else rows, 0))
    sizes.update(f.dimension for f in _faults(store) if f.dimension in sizes for _ in f.rows)
    ready, reasons, random = {}, [], set(agreement.random_chances(agent.rubric, store))
    mappings = {}
    for target, size in sizes.most_common():
        theirs = rows.get(target, {})
        answers = [[ticket(k), [[r.level, r.cause] for r in theirs[k].reviews]] for k in theirs]
        name = digest(target, text, setup, agent.config.search, answers, length=12)
        try:
            guidance.rewritten(text, target, ["A line."])
            mappings[target] = cutoffs.found(judge, store.judge_rounds, text, setup, target, theirs)
        except RsiError as error:  # its part of the rubric cannot be edited
            reasons.append(f"{target}: {error}")
            continue
        has_cure = bool(size or mappings[target])
        reason = _obstacle(agent.rubric, target, theirs, has_cure, store.judge_rounds.get(name))
        if reason := reason or _shortage(agent.config.gate, store, judge, target, theirs, random):
            reasons.append(f"{target}: {reason}")
        else:
            ready[name] = target
    if not ready:
        return _idle("No judge is edited.\n\n" + "\n".join(f"- {reason}" for reason in reasons))
    # A judge whose search on these same reviews found no edit goes last.
    name = min(ready, key=lambda name: store.judge_rounds.get(name) is not None)
    if mapping := mappings[ready[name]]:
        return record(store.judge_rounds, name, mapping, text, setup, "rubric")
    return _search(agent, store, judge, name, text, ready[name], rows[ready[name]])


def _obstacle(
    rubric: Rubric, target: str, rows: ReviewedRows, has_cure: bool, same: Round | None
) -> str | None:
    if not rows:
        return "it has no reviews."
    if not has_cure:
        return "no fault was found in the train and dev reviews."
    if target != L2 and rubric.dimension(target).is_coded:
        return "code gives its score, so a person must mend the check."
    if same and same.candidate_id:
        return "no review has changed since its last edit was tested."
    return None


def _shortage(
    gate: Gate, store: Store, judge: Judge, target: str, rows: ReviewedRows, random: set[Key]
) -> str | None:
    asked = Referee(judge, target, _heldout(rows, random)).questions()
    have = len(distinct(Pool.of(asked).cards))
    if (missing := gate.min_pairs - have) <= 0:
        return None
    more = math.ceil(missing / HELDOUT_SHARE / (1 if target == L2 else 1 - TUNING_SHARE))
    lack = (
        f"its random reviews hold {count(have, 'held-out subject')}, and the gate needs "
        f"{have + missing}."
    )
    if target == L2:
        return f"{lack} Give causes for about {more} more low scores."
    how = f"Review about {more} more: `rsi reviews DIR --draw {more} --dimension {target}`."
    there = sum(n for (name, _), n in store.totals.scored().items() if name == target)
    if more + len(rows) > there * (1 - HELDOUT_SHARE):
        how += " There are too few traces for that yet."
    return f"{lack} {how}"


def _search(
    agent: Agent, store: Store, judge: Judge, name: str, text: str, target: str, rows: ReviewedRows
) -> Round:
    referee, rounds = Referee(judge, target, rows), store.judge_rounds
    surveyed = survey(referee)
    train, dev = train_and_dev(agent.config, [result.asked for result in surveyed])
    if not (turns := _turns(agent.config, store, target, train)) or not dev:
        return _idle(f"{target} has too few train or dev reviews to try an edit. Review more.")
    problem = Problem(
        adapter=Adapter(lambda _: referee.run_instructions, referee, f"search {name}"),
        baseline=Wording(referee.instructions()),
        turns=turns,
        rows=Rows(train, dev, surveyed),
        history=history_of(rounds, name),
        settings=agent.config.search,
        budget=agent.config.budget,
        is_judge=True,
        kinds=[] if target == L2 else [anchors.drafts],
    )
    reviews = [review for row in rows.values() for review in row.reviews]
    found = optimize(agent, store, problem, [row.trace for row in rows.values()], reviews)
    if found.rules:
        edited = guidance.rewritten(text, target, rules_in(found.prompt))
        reason = found.reason.replace("quality", f"agreement on {target}")
        found = replace(found, prompt=edited, reason=reason, mended=[])
    return record(rounds, name, found, text, judges_setup(agent.config, judge), "rubric")


def _turns(
    config: AgentConfig, store: Store, target: str, train: list[Trace]
) -> list[list[Target]]:
    turns = [
        [Target(Issue(**fault.model_dump()), fault.subjects, showing)]
        for fault in _faults(store)
        if fault.dimension == target
        if (showing := [row for row in train if row.id in fault.rows])
    ]
    return turns[: config.search.issues]


def _heldout(rows: ReviewedRows, random: Container[Key]) -> ReviewedRows:
    """Only random rows can test an edit, since rows chosen for being hard are not typical."""
    return {
        key: row
        for key, row in rows.items()
        if key in random and split_of(review_subject(row.trace.subject)) == "heldout"
    }


def _faults(store: Store) -> list[Fault]:
    return (store.reviews.study(Faults) or Faults()).faults


def _idle(reason: str) -> Round:
    return Round(id=IDLE, reason=reason)
