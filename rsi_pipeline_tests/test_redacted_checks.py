import json
import sys
from datetime import date

import pytest

import rsi_pipeline
from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, PROMPT, row

HELP, ADA, PHONE = "help@acme.example", "ada@mail.example", "415-555-0123"


def check(kind, value):
    return {"check": {"kind": kind, "value": value}}


def mailed(to):
    return {"steps": [{"kind": "tool", "name": "mail", "arguments": {"to": to}}]}


NO_ADDRESS = check("matches", "^[^@]*$")
NO_PHONE = check("matches", r"^(?!.*\d{3}-\d{4})")
OUR_DOMAIN = check("matches", r"@acme\.example")
# A dimension, an answer, and its level.
ANSWERS = [
    (NO_ADDRESS, f"Write to {ADA}.", 1),
    (NO_PHONE, f"Call {PHONE}.", 1),
    (NO_PHONE, f"Write to {ADA}.", 3),
    (check("contains", HELP), f"Write to {HELP}.", 3),
    (check("contains", HELP), f"Write to {ADA}.", 1),
    (check("matches", r"help@acme\.example"), f"Write to {HELP}.", 3),
    (check("max_words", 4), "Call +44 20 7946 0958.", 1),
]
ONLY_RAW = [
    (OUR_DOMAIN, "Write to bo@acme.example.", 3),
    (OUR_DOMAIN, f"Write to {ADA}.", 1),
    (check("contains", "4444"), "Paid by 5555 5555 5555 4444.", 3),
]


def use(shop, *kinds):
    shop.rubric(*({"name": f"d{n}", "description": "A rule."} | k for n, k in enumerate(kinds)))


def stored(session):
    assert import_traces(session.agent, session.store) == []
    return session.store.traces.between(date.min, date.max)


def scores(session, traces):
    """Each trace's on the dimension of its own number."""
    pairs = zip(traces, session.agent.rubric.dimensions, strict=True)
    found = [session.judge.score(trace, dimension) for trace, dimension in pairs]
    assert ADA not in str(traces) + str(found)
    return [score.level for score in found]


def numbered(session):
    return sorted(stored(session), key=lambda trace: int(trace.input.split()[0]))


def log_rows(shop, answers):
    shop.log(row(n, input=f"{n} Hello", output=answer) for n, answer in enumerate(answers))


def log_spans(shop, answers):
    for n, answer in enumerate(answers):
        asked, said = (
            [runs.ASKED[0], {"role": "user", "content": f"{n} Hello"}],
            {"role": "assistant"},
        )
        span = runs.spans()[0] | {"attributes": runs.genai(asked, said | {"content": answer})[0]}
        text = json.dumps(runs.otlp([span])).replace(runs.TRACE, f"{n + 1:032x}")
        (shop.folder / f"traces/{n}.json").write_text(text)


@pytest.mark.parametrize("log", [log_rows, log_spans])
def test_a_check_of_production_is_the_same_with_redaction(shop, log):
    kinds, answers, levels = zip(*ANSWERS, *ONLY_RAW, strict=True)
    use(shop, *kinds)
    log(shop, answers)
    with shop.session() as session:
        assert scores(session, numbered(session)) == list(levels)


def test_a_check_that_is_added_later_is_right_or_unscored(shop):
    kinds, answers, levels = zip(*ANSWERS, *ONLY_RAW, strict=True)
    log_rows(shop, answers)
    with shop.session() as session:
        stored(session)
    use(shop, *kinds)
    with shop.session() as session:
        assert scores(session, numbered(session)) == [*levels[: len(ANSWERS)], None, None, None]
        assert "redacted" in session.judge.score_all(numbered(session)[-1])[-1].note


def test_a_later_rule_for_calls_about_part_of_a_value_is_unscored(shop):
    shop.log([row(0, **mailed(ADA))])
    with shop.session() as session:
        stored(session)
    use(shop, {"calls": {"forbidden": [{"name": "mail", "matches": r"@mail\."}]}})
    with shop.session() as session:
        assert scores(session, stored(session)) == [None]


def test_a_check_of_a_recorded_run_is_the_same(shop):
    use(shop, NO_ADDRESS, check("contains", HELP))
    for n, address in enumerate([ADA, HELP]):
        with rsi_pipeline.record(f"{n} Hello", to=shop.folder / "traces") as run:
            run.output = f"Write to {address}."
    with shop.session() as session:
        assert scores(session, numbered(session)) == [1, 3]


def test_rules_for_calls_and_a_validator_see_the_real_values(shop):
    finds = (
        "import json, sys; text = open(sys.argv[1]).read(); "
        "print(json.dumps([{'file': 'a.md', 'line': 1, 'code': 'AT'}] * ('@mail' in text)))"
    )
    use(
        shop,
        {"calls": {"forbidden": [{"name": "mail", "matches": r"@mail\."}]}},
        {"actions": {"tools": ["mail"], "reference": "actions"}},
        {"validator": {"command": [sys.executable, "-c", finds, "{files}"], "include": "*.md"}},
    )
    wanted = {"actions": [{"name": "mail", "arguments": {"to": "+1 212 555 0123"}}]}
    edit = {"input": {"files": {"a.md": "Hello"}}, "output": {"files": {"a.md": ADA}}}
    shop.log([row(0, **mailed(ADA)), row(1, **mailed("+1 312 555 0123"), reference=wanted)])
    shop.log([row(2, **edit)])
    with shop.session() as session:
        assert scores(session, stored(session)) == [1, 1, 1]


def use_own_agent(shop, code, **more):
    (shop.folder / "agent.py").write_text(code)
    shop.configure(runner={"python": "agent.py:run", "tools": "none"} | more)


@pytest.mark.parametrize("is_own", [False, True])
def test_a_check_of_a_rerun_is_the_same_and_never_productions(shop, endpoint, is_own):
    kinds, answers, levels = zip(*ANSWERS, *ONLY_RAW, strict=True)
    use(shop, *kinds)
    log_rows(shop, reversed(answers))
    endpoint.script["agent"] = lambda r: answers[int(r.body["messages"][-1]["content"].split()[0])]
    if is_own:
        use_own_agent(shop, f"def run(input, prompt): return {answers}[int(input.split()[0])]")
    for _ in ("fresh", "cached"):
        with shop.session() as session:
            reruns = [
                roll_out(session.program.runner, "Answer.", trace) for trace in numbered(session)
            ]
            assert scores(session, reruns) == list(levels)


def test_a_rerun_that_echoes_a_users_value_is_checked_as_if_it_had_the_value(shop, endpoint):
    use(shop, NO_ADDRESS, NO_PHONE, check("contains", HELP))
    shop.log(row(n, input=f"{n} Use {value}") for n, value in enumerate([ADA, PHONE, HELP]))
    endpoint.script["agent"] = lambda request: request.body["messages"][-1]["content"]
    with shop.session() as session:
        reruns = [roll_out(session.program.runner, "Answer.", trace) for trace in numbered(session)]
        assert scores(session, reruns) == [1, 1, 3]


def test_an_edit_that_puts_an_address_into_every_answer_is_not_accepted(shop, endpoint):
    shop.rubric(CHECKED, {"name": "quiet", "description": "No.", "invariant": True} | NO_ADDRESS)
    endpoint.script["agent"] = lambda request: (
        script.agent(request)
        | ({"note": ADA} if any(rule in request.text for rule in script.RULES.values()) else {})
    )
    shop.traffic()
    shop.round()
    with shop.session() as session:
        assert any("Send" in request.text for request in endpoint.made("agent"))
        assert session.store.rounds.awaiting_proposal() == []


def test_a_judge_sees_the_values_that_the_prompt_holds_but_not_its_secrets(shop, endpoint):
    key = "sk-" + "a1B2" * 8
    shop.rubric(JUDGED)
    shop.log([row(3, output=f"{HELP} or {ADA}, {key}", subject=HELP)])
    with shop.session() as session:
        before = stored(session)[0].subject
    (shop.folder / "prompt.md").write_text(f"Name {HELP}. Use {key}.\n{PROMPT}")
    shop.log([row(7, output=f"Write to {HELP}", subject=HELP)])
    shop.observe()
    shown = [request.text for request in endpoint.made("grade")]
    assert len(shown) >= 2
    assert all(HELP in text and ADA not in text and key not in text for text in shown)
    with shop.session() as session:
        assert {trace.subject for trace in stored(session)} == {before}


def test_a_replay_knows_a_call_by_an_address_in_the_agents_own_code(shop):
    code = "import rsi_pipeline\n@rsi_pipeline.tool\ndef mail(to): ...\n"
    code += f"def run(input, prompt): return mail({ADA!r}) or 'Sent.'"
    use_own_agent(shop, code, tools="replay")
    shop.log([row(0, **mailed(ADA)), row(1, **mailed("bo@mail.example"))])
    with shop.session() as session:
        reruns = [roll_out(session.program.runner, PROMPT, trace) for trace in stored(session)]
    assert [rerun.unrecorded for rerun in reruns] == [[], ["mail"]]
