"""A row is one trace, though its mapping changes, its log rotates or it is read half written."""

import gzip
import json
from datetime import date

import pytest

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import Case
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.ingest import imports, inputs
from rsi_pipeline.loop.ingest.readers import files
from rsi_pipeline.loop.ingest.readers.rows import mapped, to_trace
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.ops import erasure
from rsi_pipeline.store import tables
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import JUDGED, partial_credit, row, week
from rsi_pipeline_tests.test_order import (
    ANSWER,
    ASKED,
    CALLING,
    CHAT,
    CONFIRM,
    RESULT,
    SIDE_CALLS,
    export,
)

BY_ACCOUNT = {"subject": "account"}


def bare(number, **more):
    """With its id and subject under names that need a mapping."""
    own = row(number)
    return own | {"id": None, "subject": None, "key": own["id"], "account": own["subject"]} | more


def imported(shop):
    with shop.session() as session:
        assert imports.import_traces(session.agent, session.store) == []
        return session.store.traces.between(date.min, date.max)


def heldout(shop):
    with shop.session() as session:
        return {
            str(t.input) for t in session.store.traces.between(date.min, date.max, heldout=True)
        }


def as_the_first_release_left_it(shop, traces, fields):
    """It noted neither its mappings nor its way of reading."""
    with shop.session() as session:
        session.store.traces.add(traces)
        drawn = [trace.id for trace in traces if split_of(trace.subject) == "heldout"]
        session.store.database.write(
            tables.traces.update().values(heldout=tables.traces.c.id.in_(drawn))
        )
        for path in files.files_in(shop.folder / "traces"):
            status = path.stat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {digest(fields)}"
            session.store.traces.note_file(str(path), stamp, [])


@pytest.mark.parametrize("ids", [False, True])
def test_a_new_mapping_revises_each_trace_and_adds_none(shop, ids):
    shop.log(bare(n, reply="Later.", id=f"r{n}" if ids else None) for n in range(20))
    before = imported(shop)
    shop.configure(fields=BY_ACCOUNT)
    assert {t.subject for t in imported(shop)} == {f"customer-{n}" for n in range(20)}
    assert len(heldout(shop)) == sum(split_of(f"customer-{n}") == "heldout" for n in range(20))
    shop.configure(fields={"output": "reply"})
    assert [(t.id, t.output) for t in imported(shop)] == [(t.id, "Later.") for t in before]
    shop.log([bare(20, reply="Later.")])
    assert len(imported(shop)) == 21


@pytest.mark.usefixtures("each_store")
def test_a_new_mapping_keeps_scores_reviews_and_cases_and_holds_out_nothing_seen(shop):
    shop.rubric(JUDGED)
    shop.log(bare(n) for n in range(16))
    imported(shop)
    with shop.session() as session:
        weeks.score_week(session.store, session.judge, session.plan(), week(1))
    shop.review(partial_credit, size=4)
    unseen = heldout(shop)
    with shop.session() as session:
        old = {t.id: t for t in session.store.traces.between(date.min, date.max)}
        reviewed = [old[review.trace_id].input for review in session.store.reviews.all()]
        case = next(t for t in old.values() if str(t.input) not in unseen)
        session.store.cases.add([Case(trace_id=case.id, dimension="fit")])
    shop.configure(fields=BY_ACCOUNT | {"id": "key"})
    new = {t.id: t for t in imported(shop)}
    assert new.keys() == {f"t{n}" for n in range(16)}
    assert set() < heldout(shop) <= unseen
    with shop.session() as session:
        assert [new[r.trace_id].input for r in session.store.reviews.all()] == reviewed != []
        assert [new[each.trace_id].input for each in session.store.cases.all()] == [case.input]
        assert {trace_id for trace_id, _ in session.store.reviews.queue()} <= new.keys()
        assert {score.trace_id for score in session.store.findings.scores(week(1))} == new.keys()


@pytest.mark.parametrize(
    "earlier", [[{}], [BY_ACCOUNT], [{}, BY_ACCOUNT], [{"subject": "key"}]], ids=str
)
def test_rows_that_the_first_release_stored_are_known_under_a_new_mapping(shop, earlier):
    shop.log(rows := [bare(n) for n in range(12)])
    stored = [to_trace(mapped(each, fields)) for fields in earlier for each in rows]
    as_the_first_release_left_it(shop, stored, earlier[-1])
    with shop.session() as session:
        session.store.traces.mark_observed(week(1))
    seen = {str(t.input) for t in stored if split_of(t.subject) != "heldout"}
    shop.configure(fields=BY_ACCOUNT)
    traces = imported(shop)
    assert sorted(t.subject for t in traces) == sorted(each["account"] for each in rows)
    assert {t.id for t in traces} <= {t.id for t in stored}
    assert not heldout(shop) & seen


def test_a_new_mapping_brings_nobody_back_who_was_erased_and_erases_who_it_names(shop):
    shop.log(bare(n) for n in range(3))
    first, second, third = sorted(imported(shop), key=lambda trace: str(trace.input)[-5:])
    with shop.session() as session:
        erasure.erase(session.store, first.subject)
        erasure.erase(session.store, "customer-1")
    shop.configure(fields=BY_ACCOUNT | {"id": "key"})
    assert [trace.input for trace in imported(shop)] == [third.input] != [second.input]


def test_a_new_mapping_leaves_the_sample_as_it_was_drawn(shop):
    shop.configure(sample_rate=0.5)
    shop.log(bare(n) for n in range(40))
    before = [trace.id for trace in imported(shop)]
    shop.configure(fields=BY_ACCOUNT)
    assert [trace.id for trace in imported(shop)] == before


def test_a_new_mapping_does_not_run_the_agent_on_its_inputs_again(shop):
    (shop.folder / "inputs.jsonl").write_text(json.dumps(bare(1)))
    shop.configure(inputs="inputs.jsonl")
    with shop.session() as session:
        loop.ingest(session, [week(1)])
    shop.configure(fields=BY_ACCOUNT)
    with shop.session() as session:
        assert (
            len(session.store.traces.ids()),
            inputs.waiting_inputs(session.agent, session.store),
        ) == (1, [])


def test_a_chat_that_was_stored_out_of_order_is_put_right_and_judged_again(shop):
    shop.rubric(JUDGED)
    shop.log(rows := [row(1), {"messages": CHAT, "user": "pat", "time": row(1)["time"]}])
    stored = [to_trace(each).but(steps_after=0) for each in rows]
    as_the_first_release_left_it(shop, stored, {})
    with shop.session() as session:
        scores = [session.judge.score_all(stored[0])[0].but(trace_id=t.id) for t in stored]
        session.store.findings.save_scores(week(1), scores)
    unseen = heldout(shop)
    stored = {t.id: t.but(context="") for t in imported(shop)}
    assert stored == {t.id: t for t in map(to_trace, rows)}
    assert heldout(shop) == unseen
    with shop.session() as session:
        assert session.store.findings.scores(week(1)) == scores[:1]


@pytest.mark.parametrize("left", ["the file", "the spans"])
def test_a_run_that_was_stored_with_its_title_for_an_answer_is_put_right(shop, left):
    shop.log([export(ANSWER, SIDE_CALLS["title"], root={"user.id": "pat"})])
    (right,) = imported(shop)
    wrong = right.but(output="Cancelling a crossing")
    with shop.session() as session:
        session.store.database.write(tables.traces.delete())
        session.store.database.write(tables.marks.delete())
        session.store.spans.forget([runs.TRACE] * (left == "the file"))
    if left == "the spans":
        (shop.folder / "traces/log.jsonl").unlink()
    as_the_first_release_left_it(shop, [wrong], {})
    assert [(t.id, t.subject, t.output) for t in imported(shop)] == [(right.id, "pat", CONFIRM)]


@pytest.mark.parametrize("named", ["traces", "traces/log.jsonl", "traces/*.jsonl"])
def test_a_log_is_read_once_under_all_the_names_that_it_is_rotated_to(shop, named):
    shop.configure(traces=[named])
    log = shop.folder / "traces/log.jsonl"
    endings = [".1", ".2.gz", ".2026-11-01", "-20261102.gz", ".2026-11-03_13-00-00"]
    for n, ending in enumerate(endings):
        shop.log([bare(2 * n)])
        assert len(imported(shop)) == 2 * n + 1
        shop.log([bare(2 * n + 1)])
        pack = gzip.compress if ending.endswith(".gz") else bytes
        log.with_name(log.name + ending).write_bytes(pack(log.read_bytes()))
        log.unlink()
    assert len(imported(shop)) == 10


def test_inspect_counts_the_files_that_it_passes_over(shop, rsi):
    shop.traffic(2)
    for name in ("log.jsonl.3.bz2", "notes.txt", ".hidden"):
        (shop.folder / "traces" / name).write_text("Not read.")
    shown = rsi("inspect", shop.folder / "traces").err
    assert ("Passed over 2 files" in shown, "log.jsonl.3.bz2, notes.txt." in shown) == (True, True)


TABLES = {
    "ids": "id,input,output,subject\nt1,Où?,Là.,ann\nt2,Quand?,Très tôt.,bob\n",
    "no ids": "input,output,subject\nOù?,Là.,ann\nQuand?,Très tôt.,bob\n",
    "ids last": "subject,input,output,id\nann,Oui?,Oui.,t1\nbob,Oui?,Oui.,t22\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_the_whole_row_wins_wherever_it_was_cut(shop, name):
    data, path = TABLES[name].encode(), shop.folder / "traces/log.csv"
    with shop.session() as session:
        for size in range(data.rindex(b"\n", 0, -1), len(data) - 1):
            path.write_bytes(data[:size])
            imports.import_traces(session.agent, session.store)
    path.write_bytes(data)
    rotated = path.rename(path.with_name("log.csv.1"))
    whole = [trace.but(time=None) for trace in imported(shop)]
    assert whole == sorted(files.read_files([rotated])[0], key=lambda trace: trace.id)


def test_a_row_whose_id_is_cut_to_anothers_leaves_that_one_alone(shop):
    for end in ("t1", "t12\n"):
        (shop.folder / "traces/log.csv").write_text(f"input,output,id\nHi,Yes,t1\nHi,Yes,{end}")
        found = [trace.id for trace in imported(shop)]
    assert found == ["t1", "t12"]


def test_a_cut_row_that_the_first_release_kept_gives_way(shop):
    (shop.folder / "traces/log.csv").write_text("id,input,output\nt1,When?,At ten past nine.\n")
    as_the_first_release_left_it(
        shop, [to_trace({"id": "t1", "input": "When?", "output": "At te"})], {}
    )
    with shop.session() as session:
        session.store.database.write(
            tables.files.update().values(bad_rows=[{"file": "", "row": 2, "cause": ""}])
        )
    assert [trace.output for trace in imported(shop)] == ["At ten past nine."]


def test_a_tool_loop_that_is_logged_call_by_call_is_one_trace(shop):
    def logged(name, asked, said):
        response = {"choices": [{"message": said}], "usage": {"total_tokens": 10}}
        return {"id": name, "request": {"messages": asked}, "response": response}

    shop.log([logged("first", ASKED, CALLING)])
    assert len(imported(shop)) == 1
    shop.log([logged("second", [*ASKED, CALLING, RESULT], CHAT[2])])
    found = [(t.id, t.output, t.tokens, len(t.tool_calls)) for t in imported(shop)]
    assert found == [("second", CONFIRM, 20, 1)]


def test_check_counts_the_files_passed_over_and_no_remapped_row_as_new(shop, rsi):
    shop.log(bare(n) for n in range(6))
    imported(shop)
    shop.configure(fields=BY_ACCOUNT)
    (shop.folder / "traces/log.jsonl.1.bz2").write_text("Not read.")
    checkup = rsi("check", shop.folder, "--json").json
    assert (checkup["traces"], checkup["new_traces"]) == (6, 0)
    assert any("Passed over 1 file " in warning for warning in checkup["warnings"])


def test_a_stored_run_is_not_revised_from_a_file_that_lacks_some_of_its_spans(shop):
    shop.log([runs.otlp(runs.spans())])
    (whole,) = imported(shop)
    with shop.session() as session:
        session.store.database.write(tables.marks.delete())
        session.store.spans.forget([runs.TRACE])
    (shop.folder / "traces/log.jsonl").write_text(json.dumps(runs.otlp(runs.spans()[:3])))
    as_the_first_release_left_it(shop, [], {})
    assert imported(shop) == [whole]
