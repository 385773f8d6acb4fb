"""What the search tries, where it spends, and what it remembers."""

from collections import Counter
from pathlib import Path

import pytest

from rsi_pipeline.core.prompts import rules_in, version_of
from rsi_pipeline.loop.optimize.rows import Sample
from rsi_pipeline.onboarding import checkup
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import QUEUES, RULES
from rsi_pipeline_tests.support.shop import CHECKED, PROMPT, is_heldout, numbers, row, trace

USELESS = ["Be polite.", "Be quick.", "Be sure."]


@pytest.fixture(autouse=True)
def no_examples(monkeypatch):
    """A proposal's examples are runs on training rows too, which would count as the search's."""
    monkeypatch.setattr("rsi_pipeline.loop.validate.showcase.MOST_EXAMINED", 0)


def rollouts(endpoint):
    """How often the search ran each set of rules."""
    made = [request for request in endpoint.made("agent") if not is_heldout(request)]
    return Counter(tuple(rules_in(request.text)) for request in made)


def propose_in_turn(endpoint, rules):
    waiting = list(rules)
    endpoint.script["propose"] = lambda _: {"instruction": waiting.pop()}


def test_the_worse_half_of_a_race_gets_no_more_rows(shop, endpoint):
    propose_in_turn(endpoint, [RULES["refund"], *USELESS[1:]])
    endpoint.script["example"] = lambda _: {"example": USELESS[0]}
    shop.configure(search={"wordings": 4})
    shop.traffic()
    assert [rule.text for rule in shop.round()[1].candidate.rules] == [RULES["refund"]]
    spent = rollouts(endpoint)
    assert sorted(spent[rule,] for rule in USELESS) == [4, 4, 8]
    assert spent[RULES["refund"],] == 8 + 12


def test_a_rule_that_breaks_more_than_it_mends_never_reaches_dev(shop, endpoint):
    greedy = "Send everything to billing."
    endpoint.script["propose"] = lambda _: {"instruction": greedy}
    endpoint.script["agent"] = lambda r: (
        {"queue": "billing"} if greedy in r.text else script.agent(r)
    )
    shop.log(row(n, "password" if n % 4 else "refund") for n in range(120))
    round_, trial = shop.round()
    assert (trial, round_.attempts[0].detail[0]) == (None, "-")
    dev = [f"c{n:05}x" for n in numbers("dev")]
    assert not any(greedy in r.text and case in r.text for r in endpoint.requests for case in dev)


def test_a_rare_issue_is_seen_in_the_sample_and_weighed_by_its_share():
    rows = [trace(n) for n in range(100)]
    aimed = {item.id for item in rows[-5:]}
    sample = Sample(rows, [aimed])
    seen = [item.id for item in sample.rows[:12]]
    assert len(aimed.intersection(seen)) == 4
    assert sample.gain({name: name in aimed for name in seen}) == 0.05


@pytest.mark.parametrize("logged_truly", [True, False])
def test_production_saves_rollouts_only_if_reruns_match_it(shop, endpoint, logged_truly):
    """The untrue log errs as often one way as the other, so the round is not refused."""
    shop.configure(search={"dev_rows": 60})
    endpoint.script["propose"] = lambda _: {"instruction": RULES["refund"]}
    wrong = [{}, {"output": {"queue": "billing"}}, {"output": {"queue": "general"}}]
    shop.log(
        row(n, prompt_version=version_of(PROMPT)) | ({} if logged_truly else wrong[n % 3])
        for n in range(300)
    )
    shop.round()
    assert (rollouts(endpoint)[()] < 60) == logged_truly


def test_the_proposer_is_told_what_did_not_help(shop, endpoint):
    endpoint.script["propose"] = lambda _: {"instruction": USELESS[0]}
    shop.traffic()
    shop.round()
    assert not any("did_not_help" in request.fields for request in endpoint.made("propose"))
    shop.traffic(20, start=120)
    shop.round()
    assert endpoint.made("propose")[-1].fields["did_not_help"] == USELESS[:1]


def test_a_dimension_that_no_rule_mended_makes_way_once_there_are_new_traces(shop, endpoint):
    hopeless = {"name": "desk", "check": {"kind": "equals", "reference": "desk"}}
    shop.rubric(CHECKED, CHECKED | hopeless)

    def tried(numbers):
        shop.log(r | {"reference": r["reference"] | {"desk": "none"}} for r in map(row, numbers))
        attempts = shop.round()[0].attempts
        with shop.session() as session:
            dimensions = {issue.id: issue.dimension for issue in session.store.findings.issues()}
        return {dimensions[attempt.issue_id] for attempt in attempts}

    assert [tried(range(120)), tried([]), tried(range(120, 140))] == [{"desk"}, {"desk"}, {"queue"}]


def test_the_rubrics_own_sentence_is_one_of_the_wordings(shop, endpoint):
    shop.rubric(CHECKED | {"description": RULES["refund"]})
    endpoint.script["propose"] = lambda _: {"instruction": USELESS[0]}
    shop.traffic()
    assert rules_in(shop.round()[1].candidate.prompt) == [f"queue: {RULES['refund']}"]
    assert len(endpoint.made("propose")) == 1


def test_the_rubrics_sentence_is_not_tried_again_once_it_has_lost(shop, endpoint):
    shop.rubric(CHECKED | {"description": "The queue is right."})
    endpoint.script["propose"] = lambda _: {"instruction": USELESS[0]}
    tried = []
    for start in (0, 120):
        shop.traffic(start=start)
        tried.append([attempt.text for attempt in shop.round()[0].attempts])
    assert tried == [["queue: The queue is right.", USELESS[0]], USELESS[:1]]


def test_a_merged_rule_that_has_begun_to_hurt_is_deleted_even_if_no_blame_is_afforded(
    shop, endpoint, monkeypatch
):
    monkeypatch.setattr("rsi_pipeline.loop.optimize.suspects.SHARE", 0)
    shop.traffic()
    merged = shop.propose().candidate
    shop.merge(merged)

    def new_model(request):
        topic = script.topic_in(request.text.rpartition("Message:")[2])
        misled = RULES["refund"] in request.text and topic == "parcel"
        return {"queue": "general" if misled else QUEUES[topic]}

    endpoint.script["agent"] = new_model
    endpoint.script["propose"] = lambda _: {"instruction": USELESS[0]}
    shop.configure(search={"window_weeks": 1})
    shop.traffic(start=120, ago=0, prompt=merged.prompt)
    candidate = shop.round()[1].candidate
    assert rollouts(endpoint)[USELESS[0],], "a rewording raced too"
    assert [(rule.text, rule.replaces) for rule in candidate.rules] == [("", RULES["refund"])]
    assert rules_in(candidate.prompt) == []


@pytest.fixture
def labels(shop, endpoint):
    """The agent knows a label only once the prompt defines it. Production has two issues."""
    labels = [f"desk_{letter}" for letter in "abcdef"]
    (shop.folder / "prompt.md").write_text(f"Queues: {', '.join(labels)}.\n\nMessage: {{message}}")

    def agent(request):
        label = labels[int(request.text.rpartition("case c")[2][:5]) % 6]
        return {"queue": label if f"- {label}: " in request.text else labels[0]}

    endpoint.script["agent"] = agent
    shop.log(
        row(n, topic, output={"queue": labels[0]}, reference={"queue": labels[n % 6]})
        for n, topic in enumerate(["refund", "parcel"] * 60)
    )
    shop.configure(search={"issues": 2})
    return labels


def test_many_labels_are_defined_from_training_traces_alone(shop, endpoint, labels):
    trial = shop.round()[1]
    assert trial.verdict.accepted
    assert sorted(rules_in(trial.candidate.prompt)) == [
        f"{label}: Questions on a {topic}"
        for label, topic in zip(labels, ["refund", "parcel"] * 3, strict=True)
    ]
    shown = " ".join(request.text for request in endpoint.made("define"))
    assert not any(f"c{n:05}x" in shown for n in numbers("dev", "heldout"))


def test_definitions_that_gain_skip_the_race_and_end_the_search(shop, endpoint, labels):
    defined = shop.round()[1].candidate.prompt
    assert not endpoint.made("propose")
    assert rollouts(endpoint)[tuple(rules_in(defined))] == 4 + 12


def test_the_proposal_asks_for_the_definitions_to_be_read(shop, labels):
    assert "defines 6 labels of queue" in Path(shop.propose().proposal.location).read_text()


def test_the_estimate_counts_a_definition_for_each_label(shop, endpoint, labels):
    endpoint.script["agent"] = lambda _: "OK"

    def calls():
        with shop.session() as session:
            parts = session.agent, session.store, session.judge, session.program
            return checkup.check_agent(*parts).estimate["round"].calls

    listed = calls()
    (shop.folder / "prompt.md").write_text(PROMPT)
    assert listed - calls() == len(labels)


def test_rules_follow_definitions_that_gain_nothing(shop, endpoint, labels):
    endpoint.script["agent"] = lambda _: {"queue": labels[0]}
    round_, trial = shop.round()
    assert trial is None
    assert endpoint.made("propose")
    assert sum(attempt.detail.startswith("had no rival") for attempt in round_.attempts) == 1


def test_a_definition_that_copies_a_trace_is_written_again(shop, endpoint, labels):
    endpoint.script["define"] = lambda r: (
        script.define(r) if r.body["temperature"] else {"meaning": r.fields["texts"][0]}
    )
    rules = rules_in(shop.round()[1].candidate.prompt)
    assert len(rules) == len(labels)
    assert all("Questions on" in rule for rule in rules)


def test_the_definitions_of_a_few_labels_race_against_rules(shop, endpoint):
    prompt = f"Queues: {', '.join(QUEUES.values())}.\n\nMessage: {{message}}"
    (shop.folder / "prompt.md").write_text(prompt)
    shop.traffic()
    *rules, definitions = shop.round()[0].attempts
    assert [rule.text for rule in rules if rule.outcome == "kept"] == [RULES["refund"]]
    assert "billing: Questions on a refund" in definitions.text
    assert (definitions.outcome, "training rows" in definitions.detail) == ("lost", True)


def test_the_search_ends_within_its_tokens(shop, endpoint):
    shop.configure(search={"issues": 2}, budget={"search_tokens": 100})
    shop.traffic()
    round_, trial = shop.round()
    assert (trial, endpoint.made("propose")) == (None, [])
    assert "Raise budget.search_tokens" in round_.reason


def test_one_fault_in_several_dimensions_leaves_room_for_the_next_fault(shop):
    shop.rubric(CHECKED, CHECKED | {"name": "desk"})
    shop.configure(search={"issues": 2})
    shop.traffic()
    assert rules_in(shop.round()[1].candidate.prompt) == list(RULES.values())
