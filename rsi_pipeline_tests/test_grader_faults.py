"""Ways in which a grader written in Python could give a false gain, a wrong figure or a leak."""

import re
from contextlib import suppress

import numpy as np
import pytest

import rsi_pipeline
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Step
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.optimize.candidates import OUTDATED
from rsi_pipeline.loop.publish.proposals import submission
from rsi_pipeline.loop.round import ingest, publish, score
from rsi_pipeline.loop.validate.cases import change_cases
from rsi_pipeline.models import embeddings
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import JUDGED, SEARCHED, row, trace, week
from rsi_pipeline_tests.test_python_graders import levels, use, write

OUR_DOMAIN = (
    "to = trace.output.get('copy_to')",
    "return not to or to.partition('@')[2] == 'acme.example'",
)


@pytest.fixture(autouse=True)
def no_embedding_model(monkeypatch):
    def embed(_, texts):
        return np.array([[1.0, 0.0] if "billing" in text else [0.0, 1.0] for text in texts])

    monkeypatch.setattr(embeddings.Embedder, "__call__", embed)


def scored(shop, *weeks):
    weeks = list(weeks or [week(1)])
    with shop.session() as session:
        ingest(session, weeks)
        score(session, weeks)
        return session.store.findings.scores(weeks[-1])


def copied(number, **more):
    to = f"user{number}@acme.example"
    asked = {"message": f"About my refund, from {to} case c{number:05}x"}
    return row(number, input=asked, output={"copy_to": to}, **more)


def is_edited(request):
    return any(rule in request.text for rule in script.RULES.values())


@pytest.mark.parametrize("way", ["recorder", "comment"])
def test_made_up_values_give_no_gain_to_an_agent_that_is_always_right(shop, endpoint, way):
    def agent(request):
        return {"copy_to": "" if is_edited(request) else re.search(r"from (\S+)", request.text)[1]}

    endpoint.script["agent"] = agent
    use(shop, *OUR_DOMAIN, description="Choose the queue.")
    rows = [copied(n) for n in range(150)]
    if way == "recorder":
        for each in rows:
            to, subject = shop.folder / "traces", each["subject"]
            with rsi_pipeline.record(each["input"], to=to, subject=subject) as run:
                run.output = each["output"]
    else:
        shop.log(rows)
        assert {each.level for each in scored(shop)} == {3}
        write(shop, *OUR_DOMAIN, head="# A comment.")
    _, trial = shop.round()
    with shop.session() as session:
        ready = trial and submission(session.agent, session.store, trial)
        assert not ready, (ready.title, publish(session)[1])


def test_a_comment_in_the_grader_does_not_make_quality_seem_to_rise(shop):
    use(shop, *OUR_DOMAIN)
    shop.log(copied(n, ago=2) for n in range(30))
    scored(shop, week(2))
    write(shop, *OUR_DOMAIN, head="# A comment.")
    shop.log(copied(n) for n in range(30, 60))
    scored(shop, week(2), week(1))
    with shop.session() as session:
        weeks = scorecard_of(session.agent, session.store).weeks
    assert [(w.quality, w.unscored) for w in weeks if w.traces] == [(None, 30), (1, 0)]


def test_an_edit_on_which_the_grader_fails_does_not_keep_a_regression_case(shop, endpoint):
    number = next(n for n in SEARCHED if n % 4 == 3)  # a password, which the baseline gets right

    def agent(request):
        is_broken = is_edited(request) and f"c{number:05}x" in request.text
        return {"sorry": "I cannot help."} if is_broken else script.agent(request)

    endpoint.script["agent"] = agent
    use(shop, "return trace.output['queue'] == trace.reference['queue']")
    shop.traffic(200)
    scored(shop)
    with shop.session() as session:
        change_cases(session.agent.rubric, session.store, [f"t{number}"], [], None)
    _, trial = shop.round()
    assert not (trial and trial.verdict.accepted), trial.verdict.regressions


@pytest.mark.parametrize("phone", ["+33 6 12 34 56 78", "+46 70 123 45 67"])
def test_a_phone_number_without_its_spaces_is_not_stored(shop, phone):
    digits = re.sub(r"\D", "", phone)
    use(shop, r"return {}[re.sub(r'\D', '', trace.text)]", head="import re")
    shop.log([row(1, output=f"We will call {phone}.")])
    (found,) = scored(shop)
    with shop.session() as session:
        (stored,) = session.store.traces.by_id(["t1"]).values()
    assert "[PHONE_" in stored.output
    assert digits not in found.note + str(stored.checked)


def test_what_a_grader_looked_up_about_a_user_reaches_no_proposal(shop, endpoint):
    note = "f'Account {88412907 + int(trace.input[\"message\"][-6:-1])} waited.'"
    use(shop, f"return trace.output == trace.reference, {note}", description="Choose the queue.")

    def propose(request):
        copies = [f"See account {n}." for n in re.findall(r"Account (\d+)", request.text)[:1]]
        return {"instruction": " ".join([script.propose(request)["instruction"], *copies])}

    endpoint.script["propose"] = propose
    shop.traffic(200)
    _, trial = shop.round()
    with shop.session() as session:
        ready = submission(session.agent, session.store, trial)
    assert not re.findall(r".*88413?\d+.*", str(ready.candidate.prompt))


def test_an_outage_at_import_does_not_stop_every_later_run(shop):
    use(shop, "if os.path.exists('down'): raise ConnectionError", "return 1", head="import os")
    shop.log(copied(n) for n in range(6))
    (shop.folder / "down").touch()
    with suppress(RsiError):
        scored(shop)
    (shop.folder / "down").unlink()
    assert {each.level for each in scored(shop)} == {3}


def test_a_grader_that_works_on_nine_traces_in_ten_is_not_called_broken(shop):
    use(shop, "return trace.output['queue'] == trace.reference['queue']")
    shop.log(row(n, id=f"api-{n}", output="Plain text.") for n in range(30))
    shop.log(row(n, id=f"web-{n}") for n in range(30, 300))
    with suppress(RsiError):
        scored(shop)
    assert sum(each.level is not None for each in scored(shop)) == 270


def test_a_helper_that_is_imported_late_never_scores_under_the_old_version(shop):
    use(shop, "import helper", "return helper.SCORE")
    (shop.folder / "helper.py").write_text("SCORE = 1")
    with shop.session() as session, suppress(RsiError):
        assert session.judge.versions
        (shop.folder / "helper.py").write_text("SCORE = 0")
        assert session.judge.score_all(trace())[0].level != 1


@pytest.mark.parametrize(
    "read, level",
    [
        ("trace.tool_calls[0].name", 3),
        ("trace.tool_calls[0].result", None),
        ("str(trace.steps)", None),
        ("vars(trace.steps[0])", None),
        ("trace.steps[0].result.pop('to')", None),
    ],
)
def test_only_a_function_that_reads_a_stand_in_leaves_the_trace_unscored(shop, read, level):
    use(shop, read, "return 1")
    result = Redactor().value({"to": "ada@mail.example"})
    assert levels(shop, trace(steps=[Step(kind="tool", name="find", result=result)])) == [level]


def test_an_open_proposal_is_marked_as_outdated_once_its_grader_is_edited(shop):
    use(shop, "return trace.output == trace.reference", description="Choose the queue.")
    shop.traffic(200)
    assert shop.propose().proposal.state == "open"
    assert OUTDATED not in shop.round()[0].reason
    write(shop, "return 1")
    assert OUTDATED in shop.round()[0].reason


def test_true_is_not_a_level(shop, endpoint):
    shop.rubric(JUDGED)
    endpoint.script["grade"] = lambda _: {"note": "Good.", "level": True}
    with shop.session() as session:
        assert session.judge.score_all(trace())[0].level is None
