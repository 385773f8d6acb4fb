"""Users' feedback: how it is read, what it adds to, and what it must stay out of."""

import json
import time
from collections import Counter

import pytest
import yaml

from rsi_pipeline.loop.ingest.imports import import_traces
from rsi_pipeline.ops.erasure import erase
from rsi_pipeline.store import feedback as rows
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support import exports, runs
from rsi_pipeline_tests.support.runs import TRACE
from rsi_pipeline_tests.support.shop import CHECKED, HELDOUT, PROMPT, git, numbers, row, week

SEEN = numbers("train", "dev")
DOWN = {"value": "down", "comment": "So rude!"}


def save(shop, name, *documents):
    text = "".join(json.dumps(each) + "\n" for each in documents)
    (shop.folder / "traces" / f"{name}.jsonl").write_text(text)


def sides(shop):
    with shop.session() as run:
        assert import_traces(run.agent, run.store) == []
        return run.store.feedback.sides_of(list(run.store.traces.ids()))


def comments(shop, *ids):
    with shop.session() as run:
        return [each.comment for own in run.store.feedback.of(list(ids)).values() for each in own]


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (["👍", "Thumbs Down", True, "FALSE", "thumbs_up", {"value": "bad"}], "ldldld"),
        ([1, 0, "1.0"], "ldl"),
        ([1, 0, -1], "lnd"),
        (["1/5", "4 stars", "FALSCH", "Down.", "N/A"], "dldd-"),
        ([1, 2, 3, 4, 5], "ddnll"),
        ([1, 5, 6, 10], "ddll"),
        ([1, 4, 5, -1, "12345"], "dlldn"),
        ([1] * 20 + [5], "l" * 21),
        (["It was fine, I guess", {"comment": "Hm"}, None, ""], "nn--"),
    ],
)
def test_a_value_is_read_against_its_scale(shop, each_store, given, found):
    shop.log(row(n, feedback=value) for n, value in enumerate(given))
    read = sides(shop)
    assert "".join(read.get(f"t{n}", "-")[0] for n in range(len(given))) == found


def langfuse(name="user-feedback", source="API", **more):
    return {"id": "s", "name": name, "source": source, "dataType": "NUMERIC", "value": 0} | more


def assessed(kind):
    (trace,) = exports.mlflow()
    said = {"assessment_name": "user_feedback", "feedback": {"value": False}, "rationale": "No"}
    trace["info"]["assessments"] = [said | {"source": {"source_type": kind}}]
    return trace


def langsmith(kind):
    said = {"key": "user_score", "score": 0, "comment": "No", "feedback_source": {"type": kind}}
    return said | {"id": "f", "run_id": f"{TRACE}-1", "trace_id": TRACE, "session_id": "p"}


def evaluation(name):
    said = {"name": name, "score.label": "thumbs_down", "explanation": "No"}
    pairs = [
        {"key": f"gen_ai.evaluation.{k}", "value": {"stringValue": v}} for k, v in said.items()
    ]
    log = {"eventName": "gen_ai.evaluation.result", "traceId": TRACE, "attributes": pairs}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]}


V3 = {"subject": {"kind": "observation", "id": "o", "traceId": TRACE}, "comment": "No"}
LATE = {
    "Langfuse": (runs.observations(), langfuse(**V3), langfuse(source="EVAL", **V3)),
    "Langfuse 3": (
        runs.observations(),
        {"data": [langfuse(traceId=TRACE, comment="No")]},
        langfuse("toxicity", traceId=TRACE),
    ),
    "LangSmith": (runs.langsmith(), langsmith("api"), langsmith("model")),
    "MLflow": (exports.mlflow(), assessed("HUMAN"), assessed("LLM_JUDGE")),
    "OTLP": (runs.otlp(runs.spans()), evaluation("user.feedback"), evaluation("Relevance")),
    "Plain": (
        row(1, id=TRACE),
        {"id": TRACE, "feedback": 0, "comment": "No"},
        {"id": "x", "feedback": 1},
    ),
}


@pytest.mark.parametrize("name", LATE)
def test_feedback_that_comes_later_is_read_and_a_machines_score_is_not(shop, name):
    trace, users, others = LATE[name]
    save(shop, "first", trace, others)
    assert sides(shop) == {}
    save(shop, "later", users)
    assert (sides(shop), comments(shop, TRACE)) == ({TRACE: "disliked"}, ["No"])


def test_feedback_inside_an_exported_run_is_read(shop):
    smith, spans = runs.langsmith(), runs.spans()
    smith["post"][0]["feedback_stats"] = {"thumbs": {"n": 1, "avg": 1.0}}
    fuse = {"trace": {"id": "f", "scores": [langfuse()]}, "observations": runs.observations("f")}
    said = {"gen_ai.evaluation.name": "csat", "gen_ai.evaluation.score.value": 2}
    spans[0]["events"] = [("gen_ai.evaluation.result", said)]
    otlp = runs.otlp(spans, lambda name: "a" * 32 if name == TRACE else name)
    save(shop, "runs", smith, fuse, otlp)
    assert sides(shop) == {TRACE: "liked", "f": "disliked", "a" * 32: "disliked"}


def test_another_name_counts_once_it_is_listed(shop):
    save(shop, "all", runs.observations(), langfuse("daumen", traceId=TRACE, value=4))
    shop.configure(feedback={"names": ["daumen"], "middle": 5})
    assert sides(shop) == {TRACE: "disliked"}


def test_a_table_of_later_feedback_may_end_its_lines_with_a_separator(shop):
    shop.log([row(0)])
    (shop.folder / "traces/later.csv").write_text("id,feedback,\nt0,down,\n")
    assert sides(shop) == {"t0": "disliked"}


def test_the_latest_opinion_stands_whatever_is_read_last(shop):
    old, new = ({"id": "t1", "feedback": v, "time": f"2026-03-0{v + 1}"} for v in (0, 1))
    save(shop, "all", new, row(1), old)
    assert sides(shop) == {"t1": "liked"}


def test_feedback_waits_for_its_trace_but_not_for_ever(shop, monkeypatch):
    save(shop, "early", *({"id": f"t{n}", "feedback": DOWN} for n in (1, 2)))
    assert sides(shop) == {}
    shop.log([row(1)])
    monkeypatch.setattr(rows, "KEPT_SECONDS", -1)
    assert (sides(shop), comments(shop, "t1", "t2")) == ({"t1": "disliked"}, ["So rude!"])


@pytest.mark.parametrize("is_mapped_later", [True, False])
def test_a_row_without_an_id_stays_one_trace_when_its_feedback_comes(shop, is_mapped_later):
    table = shop.folder / "traces/log.csv"
    shop.configure(fields={} if is_mapped_later else {"feedback": "Vote"})
    table.write_text(f"input,output,Vote\nHi,Hello,{'down' * is_mapped_later}\n")
    assert sides(shop) == {}
    shop.configure(fields={"feedback": "Vote"})
    time.sleep(0.01)
    table.write_text("input,output,Vote\nHi,Hello,down\n")
    assert list(sides(shop).values()) == ["disliked"]
    with shop.session() as run:
        assert len(run.store.traces.ids()) == 1


def test_inspect_shows_it_and_names_a_row_whose_feedback_is_unreadable(shop, rsi):
    shop.log([row(1, meta={"vote": DOWN}), row(2, meta={"vote": [1]}), row(3)])
    command = "inspect", shop.folder / "traces", "--field", "feedback=meta.vote"
    found = [each.get("feedback") for each in rsi(*command, "--json").json]
    assert found == [{"value": False, "comment": "So rude!"}, None, None]
    result = rsi(*command)
    assert "So rude!" in result.out
    assert "row 2: its feedback is a list" in " ".join(result.err.split())


def test_a_comment_is_redacted_expires_and_is_erased_with_its_trace(shop):
    said = {"value": 0, "comment": "Write to pat@example.com"}
    shop.log([row(1, feedback=said), row(2, ago=9, feedback=said)])
    sides(shop)
    assert [text[:16] for text in comments(shop, "t1", "t2")] == ["Write to [EMAIL_"] * 2
    with shop.session() as run:
        run.store.removal.expire(week(4))
        erase(run.store, "customer-1")
    shop.log([row(3, subject="customer-1", feedback=said)])  # the whole file is read again
    assert (sides(shop), comments(shop, "t1", "t2", "t3")) == ({"t2": "disliked"}, [""])


@pytest.fixture
def rude(shop, endpoint):
    """Users dislike answers that the rubric passes."""

    def diagnose(request):
        is_rude = "So rude!" in request.fields["finding"]
        return script.diagnose(request) | ({"mistake": "It should be polite."} if is_rude else {})

    endpoint.script["diagnose"] = diagnose
    endpoint.script["name"] = lambda r: {
        "title": r.fields["notes"][0].replace("should be", "is not")
    }
    shop.log(row(n, "password") for n in SEEN[:6] + HELDOUT[:3])
    shop.log([row(SEEN[6], "refund")])


def test_dislikes_show_what_the_rubric_misses_and_change_no_figure(shop, endpoint, rsi, rude):
    shop.observe()
    before = rsi("issues", shop.folder, "--json").json
    disliked = [*SEEN[:3], SEEN[6], *HELDOUT[:3]]
    save(shop, "later", *({"id": f"t{n}", "feedback": DOWN} for n in disliked))
    save(shop, "likes", {"id": f"t{SEEN[4]}", "feedback": "up"})
    shop.observe()
    after = rsi("issues", shop.folder, "--json").json
    assert after["issues"] == before["issues"]
    assert after["weeks"][0] == before["weeks"][0] | {"liked": 1, "disliked": 7}
    assert sum("So rude!" in request.text for request in endpoint.requests) == 4
    (gap,) = after["gaps"]
    assert (gap["title"], gap["subjects"]) == ("It is not polite.", 3)
    text = " ".join(rsi("issues", shop.folder).out.split())
    assert "The rubric misses something" in text and "7 of 8" in text

    shop.rubric(CHECKED, *yaml.safe_load(gap["dimension"]))
    assert rsi("issues", shop.folder, "--json").json["gaps"] == []


def test_a_run_reads_feedback_on_a_week_that_it_has_observed(shop, rsi, rude):
    rsi("run", shop.folder)
    save(shop, "later", *({"id": f"t{n}", "feedback": DOWN} for n in SEEN[:3]))
    rsi("run", shop.folder)
    (gap,) = rsi("issues", shop.folder, "--json").json["gaps"]
    assert rsi("issues", shop.folder, "--dismiss", gap["id"], "--json").json["gaps"] == []


def test_a_disliked_trace_outside_the_sample_stays_out_of_the_quality(shop, endpoint):
    shop.configure(budget={"traces_per_week": 10})
    shop.log(row(n, "refund", feedback=DOWN) for n in SEEN[:30])
    shop.observe()
    with shop.session() as run:
        assert len(run.store.findings.scores(week(1))) == 10
        causes = Counter(d.cause for _, d in run.store.feedback.diagnoses(week(1), week(1)))
    assert causes == {"prompt": 30}


def test_a_merged_edit_is_followed_in_feedback_which_reverts_nothing(shop, rsi):
    def log(start, prompt, ago, value):
        rated = (row(n, None, ago, prompt, feedback=value) for n in range(start, start + 120))
        shop.log(each | {"prompt": prompt} for each in rated)

    shop.use_git()
    log(0, PROMPT, 2, "up")
    trial = shop.propose()
    git(shop.folder, "merge", trial.proposal.branch)
    log(120, trial.candidate.prompt, 0, "down")
    assert shop.round()[1].candidate.reverts is None
    (edit,) = rsi("issues", shop.folder, "--json").json["edits"]
    assert list(edit["feedback"].values()) == [0, 120, 120, 120, "commoner"]
    assert "dislikes are commoner" in " ".join(rsi("issues", shop.folder).out.split())


def test_a_row_that_only_resembles_a_score_is_still_a_trace(shop):
    shop.log([row(1, feedback="down", feedback_source="widget", key="k", run_id="r")])
    shop.log([row(2, name="n", source="web", data_type="text", value=1, feedback="up")])
    assert sides(shop) == {"t1": "disliked", "t2": "liked"}


def test_a_score_that_counts_dislikes_is_not_a_like(shop):
    shop.log([row(1), row(2)])
    save(shop, "s", *(langfuse("thumbs_down", traceId=f"t{n}", value=n - 1) for n in (1, 2)))
    assert sides(shop) == {"t2": "disliked"}


def test_a_later_row_holds_when_the_log_is_read_again_and_a_comment_keeps_the_value(shop):
    shop.log([row(1, feedback="up")])
    save(
        shop, "more", {"id": "t1", "feedback": "down"}, {"id": "t1", "feedback": {"comment": "Hm"}}
    )
    sides(shop)
    shop.log([row(2)])
    assert (sides(shop), comments(shop, "t1")) == ({"t1": "disliked"}, ["Hm"])


def test_rows_that_are_alike_but_for_their_feedback_stay_apart(shop):
    (shop.folder / "traces/log.csv").write_text("input,output,feedback\nHi,Yo,\n")
    sides(shop)
    (shop.folder / "traces/log.csv").write_text("input,output,feedback\nHi,Yo,\nHi,Yo,up\n")
    assert list(sides(shop).values()) == ["liked"]
    with shop.session() as run:
        assert len(run.store.traces.ids()) == 2


def test_a_long_comment_is_redacted_before_it_is_cut(shop):
    shop.log(row(n, feedback={"comment": "x" * n + " pat@example.com" * 400}) for n in range(16))
    sides(shop)
    kept = comments(shop, *(f"t{n}" for n in range(16)))
    assert [("pat" in text or "exam" in text, len(text) < 4100) for text in kept] == [(0, 1)] * 16


def test_dislikes_take_nothing_from_the_low_scores(shop, rsi):
    shop.configure(budget={"calls": 60})
    shop.log(row(n, "refund") for n in SEEN[:20])
    shop.log(row(n, "password", feedback=DOWN) for n in SEEN[20:120])
    shop.observe()
    assert rsi("issues", shop.folder, "--json").json["issues"][0]["subjects"] == 20


def test_feedback_on_a_reply_and_a_comment_beside_a_value_are_read(shop, rsi):
    said = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Go", "feedback": 0},
    ]
    shop.log([{"id": "chat", "messages": said}, row(1, feedback="up", comment="Nice")])
    shop.log([{"id": "nobody", "feedback": "Hm"}])
    assert (sides(shop), comments(shop, "t1")) == ({"chat": "disliked", "t1": "liked"}, ["Nice"])
    told = rsi("inspect", shop.folder / "traces").out
    assert all(part in told for part in ("on 2 traces", "names 1 id", "neutral: 1 comment"))
