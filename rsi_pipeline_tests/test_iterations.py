"""What GEPA's loop does with our strategies: what it builds on, what it runs, and when it stops."""

from dataclasses import replace

import pytest

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline.config import Budget, Search
from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.core.records import Issue
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.edits.kind import Draft
from rsi_pipeline.loop.optimize.problem import History, Problem, Target
from rsi_pipeline.loop.optimize.race import ON_OWN_ROWS, RACE, UNOPPOSED
from rsi_pipeline.loop.optimize.rows import Rows
from rsi_pipeline.loop.optimize.search import optimize
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline_tests.support.shop import CHECKED, PROMPT, trace

TRAIN = [trace(n, reference={"queue": "billing", "in_train": True}) for n in range(12)]
DEV = [trace(n) for n in range(12, 20)]
A, B, C = RULES = ["Be calm.", "Be quick.", "Be sure."]
SHOWING = {A: TRAIN[:4], B: TRAIN[4:8], C: TRAIN[8:]}


class World:
    """Three issues, with a turn and a rule each. A row is wrong unless a rule fixes it."""

    def __init__(self, shop):
        self.shop, self.parents, self.runs = shop, [], []
        self.right, self.breaks, self.spare = [], {}, []
        self.fixes = {rule: [*SHOWING[rule], DEV[n]] for n, rule in enumerate(RULES)}
        self.turns = [[self.target(rule)] for rule in RULES]
        self.kinds, self.drafts = [self.kind], lambda brief, line: [Draft([line])]

    def target(self, rule, dimension="queue"):
        issue = Issue(id=rule, title="Wrong", summary="Wrong", dimension=dimension, cause="prompt")
        return Target(issue, 4, SHOWING[rule])

    def kind(self, brief):
        self.parents.append(rules_in(brief.prompt))
        return self.drafts(brief, lambda: brief.rule(brief.target.issue.id))

    def runner(self, prompt, row, scope):
        self.runs.append((rules := rules_in(prompt), row.id))
        fixed = self.right + [each for rule in rules for each in self.fixes.get(rule, [])]
        broken = [each for rule in rules for each in self.breaks.get(rule, [])]
        return row.reference if row.id in ids(fixed) - ids(broken) else {"queue": "general"}

    def ran(self, *rules):
        return {row for ran, row in self.runs if ran == list(rules)}

    def search(self, rollouts=500, rejected=()):
        with self.shop.session() as session:
            wrong = [row.but(output={"queue": "general"}) for row in TRAIN]
            logged = [
                Result(row, row, {score.dimension: score for score in session.judge.score_all(row)})
                for row in wrong
            ]
            problem = Problem(
                adapter=Adapter(lambda _: self.runner, session.judge, "search"),
                baseline=Wording(PROMPT),
                turns=self.turns,
                rows=Rows(TRAIN, DEV, logged, spare=self.spare),
                history=History([], [], [], list(map(Wording, rejected))),
                settings=Search(wordings=1, train_rows=3),
                budget=Budget(rollouts=rollouts),
            )
            return optimize(session.agent, session.store, problem, private=[])


def ids(rows):
    return {row.id for row in rows}


@pytest.fixture
def world(shop, monkeypatch):
    world = World(shop)
    monkeypatch.setattr("rsi_pipeline.loop.optimize.proposer.KINDS", world.kinds)
    return world


def test_each_turn_builds_on_the_gains_before_it_and_each_winner_runs_on_all_of_dev(world):
    found = world.search()
    assert world.parents == [[], [A], [A, B]]
    assert (rules_in(found.prompt), found.dev_before, found.dev_after) == (RULES, 0, 3 / 8)
    assert all(ids(DEV) <= world.ran(*RULES[:n]) for n in range(4))


def test_a_later_turn_does_not_add_an_earlier_turns_line_again(world):
    world.drafts = lambda brief, _: [Draft([lambda: brief.rule(A)])]
    found = world.search()
    assert (world.ran(A, A), rules_in(found.prompt)) == (set(), [A])
    assert "it only repeats a line of the prompt" in [each.detail for each in found.attempts]


@pytest.mark.parametrize(("mended", "parents"), [(TRAIN[:4], [[]]), (TRAIN[4:5], [[], [A]])])
def test_much_smaller_issues_wait_once_a_large_one_is_mended(world, mended, parents):
    world.turns[0] = [replace(world.target(A), subjects=13)]
    world.fixes[A], world.right = [*mended, DEV[0]], DEV[3:]
    world.search()
    assert world.parents[:2] == parents


@pytest.mark.parametrize("broken", [DEV[:2], DEV[:1]], ids=["loses", "ties"])
def test_a_winner_of_the_race_that_does_not_gain_on_dev_is_not_built_on(world, broken):
    world.breaks[B] = broken
    found = world.search()
    assert ids(DEV) <= world.ran(A, B)
    assert world.parents == [[], [A], [A]]
    assert rules_in(found.prompt) == [A, C]


@pytest.mark.parametrize(("won", "rules"), [(1, [A]), (2, [A, B])])
def test_an_edit_that_flips_a_row_or_two_does_not_ride_on_a_real_gain(
    world, monkeypatch, won, rules
):
    monkeypatch.setitem(globals(), "DEV", dev := [trace(n) for n in range(12, 62)])
    world.turns, world.right = world.turns[:2], dev[12:]
    world.fixes = {A: [*SHOWING[A], *dev[:8]], B: [SHOWING[B][0], *dev[8 : 8 + won]]}
    assert rules_in(world.search().prompt) == rules


def test_a_turn_goes_on_to_dev_even_if_its_minibatch_has_nothing_to_fix(world):
    world.right = [TRAIN[0], TRAIN[4], TRAIN[5]]
    world.turns = world.turns[:1]
    found = world.search()
    assert {row for _, row in world.runs[len(DEV) :][:3]} == ids(world.right)
    assert rules_in(found.prompt) == [A]


def test_the_winners_of_two_dimensions_run_together_on_the_minibatch(world, shop):
    """The cases that an edit fixed are read from those runs."""
    shop.rubric(CHECKED, CHECKED | {"name": "desk"})
    world.turns = [[world.target(A), world.target(B, "desk")]]
    world.drafts = lambda brief, line: [
        Draft([line], RACE if brief.dimension.name == "queue" else UNOPPOSED)
    ]
    found = world.search()
    assert rules_in(found.prompt) == [B, A]
    assert {case.trace_id for case in found.mended} == ids([TRAIN[0], TRAIN[4]])


def test_no_edit_is_written_for_a_turn_that_could_not_reach_dev(world):
    found = world.search(rollouts=30)
    assert (world.parents, rules_in(found.prompt)) == ([[]], [A])
    assert len(world.runs) <= 30


def test_a_failure_ends_the_search_before_the_next_turn(world):
    def down(brief, line):
        raise ModelDown("The proposer is down.")

    world.drafts = down
    with pytest.raises(ModelDown):
        world.search()
    assert world.parents == [[]]


@pytest.mark.parametrize("contest", [UNOPPOSED, ON_OWN_ROWS], ids=["unopposed", "on own rows"])
def test_a_sweep_that_gains_ends_its_dimensions_turns(world, contest):
    world.drafts = lambda brief, line: [Draft([line], contest, brief.target.rows)]
    assert (rules_in(world.search().prompt), world.parents) == ([A], [[]])


@pytest.mark.parametrize(
    ("lost", "won_later", "rules", "dev_rows", "is_rerun"),
    [
        (1, 8, [A], 8, False),
        (3, 4, [A], 16, True),
        (3, 1, [], 8, True),
        (6, 8, [], 8, False),
    ],
    ids=["gains at once", "gains on more rows", "ties on more rows", "clearly loses"],
)
def test_an_edit_without_a_rival_gets_more_dev_rows_if_the_first_leave_doubt(
    world, lost, won_later, rules, dev_rows, is_rerun
):
    world.turns, world.spare = world.turns[:1], [trace(n) for n in range(20, 28)]
    world.right, world.breaks[A] = DEV[2:], DEV[2 : 2 + lost]
    world.fixes[A] = [*DEV[:2], *world.spare[:won_later]]
    world.drafts = lambda _, line: [Draft([line], UNOPPOSED)]
    found = world.search()
    assert (rules_in(found.prompt), found.dev_rows) == (rules, dev_rows)
    assert (ids(world.spare) <= world.ran(A)) == is_rerun


def test_an_edit_that_gains_nothing_on_dev_is_dropped_from_the_best_prompt(world, shop):
    shop.rubric(CHECKED, CHECKED | {"name": "desk", "when": "in_train"})
    world.fixes[B] = SHOWING[B]
    world.turns = [[world.target(A), world.target(B, "desk")]]
    found = world.search()
    assert ids(DEV) <= world.ran(A, B) | world.ran(B, A)
    assert rules_in(found.prompt) == [A]


@pytest.mark.parametrize(("covered", "asked"), [(1, 2), (2, 1)])
def test_later_kinds_leave_an_issue_alone_once_half_of_it_is_covered(world, covered, asked):
    covers = {(row.id, "queue") for row in SHOWING[A][:covered]}
    world.kinds.append(lambda brief: world.kind(brief))
    world.turns, world.drafts = world.turns[:1], lambda _, line: [Draft([line], covers=covers)]
    world.search()
    assert world.parents.count([]) == asked


def test_two_winners_that_are_too_long_together_are_not_joined(world, shop):
    shop.rubric(CHECKED, CHECKED | {"name": "desk"})
    world.turns = [[world.target(A), world.target(B, "desk")]]
    world.drafts = lambda brief, _: [
        Draft([lambda: brief.rule(brief.target.issue.id * 150)], UNOPPOSED)
    ]
    world.search()
    assert {tuple(rules) for rules, _ in world.runs} == {(), (A * 150,)}


def test_a_prompt_that_the_gate_rejected_gives_way_to_the_next_best(world):
    best = world.search().prompt
    assert rules_in(world.search(rejected=[best]).prompt) == [A, B]


@pytest.mark.parametrize(("further_turns", "rules", "right"), [(None, [B, A], 7), (0, [], 5)])
def test_the_front_keeps_a_near_miss_for_a_later_turn_to_repair(
    world, monkeypatch, further_turns, rules, right
):
    """B mends a dev row and breaks another, until A repairs that."""
    if further_turns is not None:
        monkeypatch.setattr("rsi_pipeline.loop.optimize.turns.FURTHER_TURNS", further_turns)
    world.turns = world.turns[1:2]
    world.right, world.breaks[B], world.fixes[B] = DEV[3:], DEV[7:], [SHOWING[B][1], DEV[1]]
    world.fixes[A], runner = [*SHOWING[B], DEV[0]], world.runner

    def run(prompt, row, scope):
        return row.reference if A in prompt and row.id == DEV[7].id else runner(prompt, row, scope)

    world.runner = run
    world.drafts = lambda brief, _: [Draft([lambda: brief.rule(A if B in brief.prompt else B)])]
    found = world.search()
    assert (rules_in(found.prompt), found.dev_after) == (rules, right / 8)
