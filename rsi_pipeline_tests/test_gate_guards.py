"""Each guard against a false gain, on pairs that would be accepted without it."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rsi_pipeline.config import Gate
from rsi_pipeline.core.records import Candidate, Issue, Match, Pair, Rule, Trial, Usage
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.round import publish
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.heldout import Validator
from rsi_pipeline.loop.validate.lineup import Pool, line_up
from rsi_pipeline.loop.validate.pairs import Pairing
from rsi_pipeline_tests.support.shop import CHECKED, HELDOUT, SEARCHED, trace

ISSUE = Issue(id="i", dimension="queue", cause="prompt", title="", summary="")
RULES = [Rule(text="x", issue=ISSUE, subjects=1)]
EDIT = Candidate(id="c", round="r", baseline="", prompt="x", rules=RULES, setup="")


def rubric(**other):
    return Rubric(dimensions=[CHECKED, CHECKED | {"name": "other"} | other])


def pair(n, queue=(0, 1), other=(1, 1), **more):
    before, after = ({"queue": queue[side], "other": other[side]} for side in (0, 1))
    return Pair(subject=f"s{n}", baseline=before, candidate=after, **more)


def decide(pairs, invariant=False, **traffic):
    judge, pool = SimpleNamespace(rubric=rubric(invariant=invariant)), Pool.of([])
    trial = Trial(candidate=EDIT, pairs=list(pairs))
    lineup = replace(line_up(trial, judge.rubric, pool, (), 9), **traffic)
    return Validator(None, judge, Gate(), pool).decide(trial, lineup)


def test_a_fair_coin_proves_a_gain_with_a_chance_of_at_most_five_percent():
    """The exact chance, with a look after each of 100 pairs."""
    by_wins, proven = Counter({0: 1.0}), 0
    for size in range(1, 101):
        before, by_wins = by_wins, Counter()
        for wins in range(size + 1):
            seen, chance = Differences(), (before[wins] + before[wins - 1]) / 2
            for difference in [1] * wins + [-1] * (size - wins):
                seen.add(difference)
            if seen.proves_above(0):
                proven += chance
            else:
                by_wins[wins] = chance
    assert 0.02 < proven <= 0.05


def test_pairs_that_were_drawn_to_look_for_harm_add_no_gain():
    level = [pair(n, queue=(1, 1)) for n in range(32)]
    won = [pair(n) for n in range(32, 96)]
    assert decide(level + won).accepted
    assert not decide(level + [each.but(only_for=["queue"]) for each in won]).accepted


def test_a_gain_that_rests_on_retries_is_not_accepted():
    usages = [(Usage(retried=n % 8 == 1), Usage(retried=n % 8 in (2, 3))) for n in range(32)]
    pairs = [pair(n, queue=(n % 4 > 0, 1)) for n in range(32)]
    assert decide(pairs).accepted
    retried = (each.but(usage=usage) for each, usage in zip(pairs, usages, strict=True))
    assert "may rest on retries" in decide(retried).reason


@pytest.mark.parametrize(("production", "status"), [(0, "accepted"), (1, "undecided")])
def test_an_edit_must_also_beat_productions_own_answers(production, status):
    match = Match(production={"queue": production}, baseline={"queue": 0})
    assert decide(pair(n, earlier=match) for n in range(40)).status == status


@pytest.mark.parametrize(("recent", "status"), [(False, "accepted"), (True, "undecided")])
def test_a_gain_on_old_traffic_does_not_outweigh_a_loss_on_the_newest(recent, status):
    newest = [pair(n, queue=(1, n % 8 > 0), recent=recent) for n in range(16)]
    assert decide(newest + [pair(n) for n in range(16, 64)]).status == status


@pytest.mark.parametrize(("share", "status"), [(0.5, "accepted"), (0.01, "undecided")])
def test_a_gain_on_rare_traffic_does_not_outweigh_a_small_loss_on_the_rest(share, status):
    pairs = (pair(n, other=(1, 0.97)) for n in range(64))
    assert decide(pairs, wider={"other"}, shares={"queue": share, "other": 1}).status == status


@pytest.mark.parametrize(("invariant", "status"), [(False, "accepted"), (True, "rejected")])
def test_one_heldout_pair_that_breaks_an_invariant_rejects_the_edit(invariant, status):
    assert decide((pair(n, other=(1, n > 0)) for n in range(64)), invariant).status == status


@pytest.mark.parametrize("status", ["undecided", "rejected"])
def test_a_gain_that_was_not_accepted_gets_no_pull_request(shop, status):
    trial = Trial(candidate=EDIT, verdict=decide(map(pair, range(40))).but(status=status))
    with shop.session() as session:
        session.store.rounds.save_trial(trial)
        assert "only an accepted candidate" in publish(session, EDIT.id)[1]


def test_a_retry_gives_a_bad_score_no_second_chance(monkeypatch):
    monkeypatch.setattr(Pairing, "run", lambda *_, **__: [pair(0, queue=(0, 1))])
    (retried,) = Pairing(None, None, EDIT).retried([pair(0, queue=(None, 0))], [trace()])
    assert (retried.baseline["queue"], retried.candidate["queue"]) == (0, 0)


def test_only_heldout_subjects_line_up_and_those_that_other_edits_met_go_last():
    pool, trial = Pool.of(map(trace, SEARCHED[:4] + HELDOUT[:4])), Trial(candidate=EDIT)

    def order(worn):
        return [card.subject for card in line_up(trial, rubric(), pool, worn, 9).main.cards]

    first, *rest = order(())
    assert {first, *rest} == {trace(n).subject for n in HELDOUT[:4]}
    assert order({first}) == [*rest, first]
