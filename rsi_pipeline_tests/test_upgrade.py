"""What the last release stored opens whole."""

import json
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.golden import current
from rsi_pipeline.loop.diagnose import scorecard
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.loop.round import publish
from rsi_pipeline.loop.validate import retire
from rsi_pipeline.ops import erasure
from rsi_pipeline.triage import inbox
from rsi_pipeline_tests.support.shop import row

on_each_store = pytest.mark.parametrize("released", ["sqlite", "postgres"], indirect=True)


def as_in(old, new):
    """`new` without the keys that were added since."""
    new = to_jsonable_python(new)
    if all(isinstance(name, str) and name.startswith("erased ") for name in (old, new)):
        return old  # the hash of an erased subject is keyed now
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_in(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_in, old, new))
    return new


def imported(shop):
    """Each trace's subject, and the traces that are held out."""
    with shop.session() as session:
        assert imports.import_traces(session.agent, session.store) == []
        return split(session)


def split(session):
    ids = list(session.store.traces.ids())
    subjects = {name: trace.subject for name, trace in session.store.traces.by_id(ids).items()}
    return subjects, sorted(subjects.keys() - session.store.traces.by_id(ids, heldout=False).keys())


@on_each_store
def test_a_released_store_holds_what_it_held(released):
    facts = released.facts
    with released.shop.session() as session:
        assert split(session) == (facts["subjects"], facts["heldout"])
        proposals.refresh(session.agent, session.store, session.program)
        found = {
            "scores": session.store.findings.scores_of(list(facts["subjects"])),
            "issues": scorecard.scorecard_of(session.agent, session.store).issues,
            "reviews": session.store.reviews.all(),
            "cases": session.store.cases.all(),
            "trials": session.store.rounds.trials(),
        }
    for name, records in found.items():
        assert facts[name]
        assert as_in(facts[name], records) == facts[name], name
    assert [trial.proposal.state for trial in found["trials"]] == ["merged", "open"]
    assert Path(found["trials"][1].proposal.location).is_file()


@on_each_store
def test_the_same_files_read_again_double_nothing_and_move_nobody(released):
    facts = released.facts
    for file in (released.shop.folder / "traces").iterdir():
        file.write_text(file.read_text() + "\n")  # as a log that has grown is read from its start
    assert imported(released.shop) == (facts["subjects"], facts["heldout"])
    assert facts["subjects"][facts["recorded"]] == facts["subjects"]["t10"]


@on_each_store
def test_a_person_who_returns_is_the_same_subject_and_an_erased_one_stays_erased(released):
    facts = released.facts
    lines = (released.shop.folder / "traces/log.jsonl").read_text().splitlines()
    earlier = [json.loads(line) for line in lines[:120]]
    released.shop.log(
        row(1000 + n, id=f"again {old['id']}", subject=old["subject"], ago=0)
        for n, old in enumerate(earlier)
    )
    subjects, heldout = imported(released.shop)
    assert len(facts["erased"]) == 3
    for name in (old["id"] for old in earlier):
        assert subjects.get(f"again {name}") == facts["subjects"].get(name)
        assert (f"again {name}" in heldout) == (name in facts["heldout"])
        assert (name in subjects) != (name in facts["erased"])


@pytest.mark.parametrize(
    ("person", "name"), [("user15@example.com", "t15"), ("+1 212 555 0106", "t6")]
)
def test_a_person_in_a_released_store_can_be_erased(released, person, name):
    with released.shop.session() as session:
        assert erasure.erase(session.store, person).traces == [name]


def test_a_run_on_a_released_store_keeps_its_reviews_and_opens_no_second_proposal(released, rsi):
    before = released.facts["trials"]
    assert released.shop.propose() is None
    with released.shop.session() as session:
        assert [t.candidate.id for t in session.store.rounds.trials()] == [
            trial["candidate"]["id"] for trial in before
        ]
    counted = rsi("reviews", released.shop.folder, "--json").json["reviews"]
    assert counted == len(released.facts["reviews"])
    assert len(rsi("slope", released.shop.folder, "--json").json["weeks"]) == 3


def test_a_failure_that_was_waiting_reaches_the_store(released):
    failure = released.facts["failure"]
    with released.shop.session() as session:
        assert inbox.collect(session.store) == 1
        assert as_in(failure, session.store.failures.get(failure["id"])) == failure


def test_a_released_golden_set_is_still_the_current_one(released):
    agent, before = load_agent(released.fixer), released.facts["golden"]
    assert current.set_of(agent, before["set"]).name == current.set_of(agent).name == before["set"]
    assert current.make_set(agent).groups == before["groups"]


def test_candidates_that_were_on_their_way_can_be_read(released):
    for name in ("undecided", "accepted"):
        with getattr(released, name).session() as session:
            (trial,) = session.store.rounds.trials()
        assert as_in(released.facts[name], trial) == released.facts[name]


def test_evidence_that_the_release_gathered_counts_towards_no_verdict(released):
    with released.accepted.session() as session:
        assert publish(session)[0] is None
        again, old = sorted(session.store.rounds.trials(), key=lambda trial: len(trial.pairs))
    assert (old.verdict.status, again.pairs) == ("rejected", [])
    assert again.candidate.prompt == old.candidate.prompt
    with released.undecided.session() as session:
        retire.retire_outdated(session.agent, session.store, session.judge, session.program)
        assert [trial.verdict.status for trial in session.store.rounds.trials()] == ["rejected"]
