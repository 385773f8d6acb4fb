"""Graders that a user writes in Python."""

import json
import shutil
from pathlib import Path

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.calibrate import guidance
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Part, Step
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.round import ingest
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.session import Session
from rsi_pipeline.web.receiver import Destination
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, PROMPT, row, trace, week
from rsi_pipeline_tests.test_docs import examples
from rsi_pipeline_tests.test_redacted_checks import ADA, log_rows, log_spans, numbered

MINE = {"name": "mine", "description": "A rule.", "python": "graders.py:grade"}
COUNTED = "open('calls', 'a').write('x')"
KEY = "sk-" + "a1B2" * 8


def write(shop, *lines, head=""):
    body = "".join(f"    {line}\n" for line in lines)
    (shop.folder / "graders.py").write_text(f"{head}\ndef grade(trace):\n{body}")


def use(shop, *lines, head="", beside=(), **keys):
    write(shop, *lines, head=head)
    shop.rubric(MINE | keys, *beside)


def scores(shop, *traces):
    with shop.session() as session:
        return [score for each in traces for score in session.judge.score_all(each)]


def levels(shop, *traces):
    return [score.level for score in scores(shop, *traces)]


def version(folder):
    with Session(load_agent(folder), home=folder / "home") as session:
        return session.judge.versions["mine"]


def calls(shop):
    return len((shop.folder / "calls").read_text())


def test_the_manuals_example_grades_a_file(rsi):
    Path("graders.py").write_text(*examples("rubrics.md", "python"))
    Path("rubric.yaml").write_text(examples("rubrics.md", "yaml")[-1])
    outputs = [{"reply": text} for text in ("Your fault.", "Done.", "Thanks!")] + [{"other": ""}]
    Path("runs.json").write_text(json.dumps([row(n, output=o) for n, o in enumerate(outputs)]))
    graded = rsi("grade", "runs.json", "--rubric", "rubric.yaml", "--json").json
    assert [(g["scores"][0]["level"], g["scores"][0]["note"]) for g in graded] == [
        (1, "It blames the customer."),
        (2, "It does not thank the customer."),
        (3, "The grader returned True."),
        (1, "The answer leaves this out."),
    ]


def test_each_result_is_a_level_or_a_reason_and_the_next_trace_is_graded(shop):
    results = [
        ("False", 1, "returned False"),
        ("numpy.bool_(True), 'Good.'", 3, "Good."),
        ("numpy.float32(0.5)", 2, "0.5"),
        ("None, 'No idea.'", None, "No idea."),
        ("1 / 0", None, "graders.py, line 3: ZeroDivisionError"),
        ("sys.exit(3)", None, "SystemExit: 3"),
        ("os._exit(7)", None, "ended with 7"),
        ("float('nan')", None, "score is nan"),
        ("1.01", None, "score is 1.01"),
        ("-1, 'Bad.'", None, "score is -1"),
        ("'1'", None, "score is '1'"),
        ("1, 2", None, "note is of type int"),
        ("input()", None, "EOFError"),
        ("1", 3, "returned 1"),
    ]
    use(shop, "return eval(trace.output)", head="import numpy, os, sys")
    found = scores(shop, *(trace(output=code) for code, *_ in results))
    for score, (code, level, said) in zip(found, results, strict=True):
        assert (score.level, said in score.note) == (level, True), (code, score.note)


def test_a_grader_that_never_returns_is_stopped(shop):
    settings = {"function": "graders.py:grade", "timeout_seconds": 0.2}
    use(shop, "import re; re.match('(a+)+$', 'a' * 99 + '!')", python=settings)
    (score,) = scores(shop, trace())
    assert (score.level, score.note) == (None, "The grader failed: it took over 0.2 seconds")


def test_what_a_grader_prints_reaches_no_output(shop, capfd):
    use(
        shop,
        "print('said'); os.write(2, b'said'); return 1",
        head="import os; os.write(1, b'said')",
    )
    assert levels(shop, trace()) == [3]
    assert "said" not in "".join(capfd.readouterr())


def test_an_async_grader_keeps_its_event_loop(shop):
    use(shop)
    (shop.folder / "graders.py").write_text(
        "import asyncio\nloops = set()\nasync def grade(trace):\n"
        "    loops.add(asyncio.get_running_loop())\n    return len(loops) == 1"
    )
    assert levels(shop, trace(), trace()) == [3, 3]


def test_it_sees_the_documented_names_and_cannot_spoil_the_trace(shop):
    shown = "[sorted(vars(trace)), trace.input, vars(trace.tool_calls[0]), trace.history[0].result]"
    lines = f"note = json.dumps({shown})", "trace.output.clear()", "return 1, note"
    use(shop, *lines, head="import json", input=["message"], beside=[CHECKED])
    call = {"kind": "tool", "name": "look", "arguments": {"a": 1}, "result": 2, "error": None}
    more = {"steps": [Step(kind="assistant"), call], "history": [Step(kind="user", result="Hi")]}
    mine, other = scores(shop, trace(3, input={"message": "Help", "age": 3}, **more))
    names = ["error", "history", "input", "output", "reference", "steps", "text", "tokens"]
    assert json.loads(mine.note) == [[*names, "tool_calls"], {"message": "Help"}, call, "Hi"]
    assert other.level == 3


def test_json_is_parsed_and_its_text_is_kept(shop):
    use(shop, "return trace.output == {'a': 1}, trace.text")
    found = scores(shop, trace(output={"a": 1}), trace(output='```json {"a":1}```'))
    assert [(s.level, s.note) for s in found] == [(3, '{"a": 1}'), (3, '```json {"a":1}```')]


def test_it_grades_a_components_own_work_where_it_applies(shop):
    shop.configure(components={"sort": "prompt.md"})
    use(shop, "return (trace.input, trace.output) == (1, 2)", component="sort", when="queue")
    ran = trace(parts=[Part(name="sort", input=1, output=2)])
    assert levels(shop, ran, ran.but(reference=None), ran.but(parts=[])) == [3, None]


@pytest.mark.parametrize("needs_answer, level", [(True, 1), (False, 3)])
def test_a_blank_answer_is_graded_only_on_request(shop, needs_answer, level):
    use(shop, "return 1", python={"function": "graders:grade", "needs_answer": needs_answer})
    assert levels(shop, trace(output=None, steps=[Step(kind="tool", result="Ok")])) == [level]


def test_the_version_follows_the_code_and_not_the_folder(shop, tmp_path):
    head = "import sys; sys.path.append('../shared'); import far"
    use(shop, "from kit import late", "return 1", head=head)
    files = [shop.folder / name for name in ("graders.py", "kit/late.py", "kit/deep.py")]
    files.append(tmp_path / "shared/far.py")
    for file, text in zip(files[1:], ("def f():\n    from . import deep\n", "", ""), strict=True):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    seen = [version(shop.folder)]
    for file in files:
        file.write_text(file.read_text() + "EDITED = 1\n")
        seen.append(version(shop.folder))
    assert len(set(seen)) == 5

    (shop.folder / "unused.py").write_text("")
    files[0].write_bytes(files[0].read_bytes().replace(b"\n", b"\r\n"))
    shop.rubric(MINE | {"python": {"function": MINE["python"], "concurrency": 1}})
    moved = shutil.copytree(shop.folder, tmp_path / "moved", ignore=shutil.ignore_patterns("home"))
    assert version(moved) == seen[-1]


def test_an_edit_has_history_judged_again_and_voids_evidence(shop):
    shop.traffic(3)
    setups = set()
    for level, score in ((3, 1), (3, 1), (1, 0)):
        use(shop, COUNTED, f"return {score}")
        shop.observe()
        with shop.session() as session:
            assert [s.level for s in session.store.findings.scores(week(1))] == [level] * 3
            setups.add(setup_of(session.agent, session.judge, session.program))
    assert (calls(shop), len(setups)) == (6, 2)


def test_two_rubrics_each_have_their_own_graders_py(shop, tmp_path):
    use(shop, "return 1")
    other = shutil.copytree(shop.folder, tmp_path / "other")
    write(shop, "return 0")
    with shop.session() as ours, Session(load_agent(other), home=other) as theirs:
        assert [s.judge.score_all(trace())[0].level for s in (ours, theirs, ours)] == [1, 3, 1]


def test_a_server_picks_up_an_edit(shop):
    use(shop, "return helper.SCORE", head="import helper")
    (shop.folder / "helper.py").write_text("SCORE = 1")
    current = Destination(load_agent(shop.folder)).current

    def level():
        with Session(current()[0]) as session:
            return session.judge.score_all(trace())[0].level

    assert level() == 3
    assert current()[0] is current()[0]
    (shop.folder / "helper.py").write_text("SCORE = 0")
    assert level() == 1


def test_code_that_is_edited_during_a_run_never_scores_under_the_old_version(shop):
    use(shop, "import os; os._exit(1)")
    with shop.session() as session:
        session.judge.score_all(trace())
        write(shop, "return 1")
        with pytest.raises(RsiError, match="edited during this run"):
            session.judge.score_all(trace())


@pytest.mark.parametrize(
    "code, cause",
    [
        (None, "FileNotFoundError"),
        ("def other(trace): ...", "no attribute 'grade'"),
        ("import absent", "graders.py, line 1: ModuleNotFoundError"),
        ("def grade(:", "SyntaxError.*line 1"),
        ("def grade(output, reference): ...", "missing a required argument: 'reference'"),
    ],
)
def test_a_grader_that_does_not_load_stops_a_run_before_it_starts(shop, endpoint, code, cause):
    shop.rubric(JUDGED, MINE)
    shop.traffic(2)
    if code:
        (shop.folder / "graders.py").write_text(code)
    for step in (lambda session: ingest(session, [week(1)]), lambda session: session.judge):
        message = f"rubric.yaml: the grader graders.py:grade cannot be loaded: .*{cause}"
        with shop.session() as session, pytest.raises(RsiError, match=message):
            step(session)
    assert not endpoint.requests


def test_reading_a_rubric_runs_no_code(shop):
    use(shop, "return 1", head=COUNTED, beside=[JUDGED])
    text = (shop.folder / "rubric.yaml").read_text()
    with shop.session() as session:
        assert Destination(session.agent).current()[0] is session.agent
        assert guidance.parses_to(text, session.agent.rubric)
        parsed = guidance.parse(guidance.rewritten(text, "fit", ["Be kind."]))
        assert Judge(parsed, session.agent.config.judge, session.gateway).rubric == parsed
    assert not (shop.folder / "calls").exists()


def test_slow_graders_run_side_by_side(shop):
    """Each call waits until the other has begun, at import for t0 and t1, and then at scoring."""
    lines = (
        "folder = pathlib.Path(str('@' in trace.output)); folder.mkdir(exist_ok=True)",
        "(folder / str(os.getpid())).touch()",
        "while len(list(folder.iterdir())) < 2: time.sleep(0.01)",
        "return 1",
    )
    use(shop, *lines, head="import os, pathlib, time")
    log_rows(shop, [ADA, ADA, "Hello", "Hello"])
    shop.observe()
    with shop.session() as session:
        assert [score.level for score in session.store.findings.scores(week(1))] == [3] * 4


def test_a_note_and_a_reason_are_redacted_and_cut(shop):
    shop.configure(redact={"patterns": {"order": r"ORD-\d+"}})
    said = f"{KEY} {ADA} ORD-123 " + "word " * 999
    use(shop, f"if trace.output == 'raise': raise OSError({said!r})", f"return 1, {said!r}")
    for score in scores(shop, trace(), trace(output="raise")):
        assert len(score.note) == 600
        assert not any(private in score.note for private in (KEY, ADA, "ORD-123"))


@pytest.mark.parametrize("log", [log_rows, log_spans])
def test_it_sees_the_real_values_once_and_an_edit_voids_that_result(shop, log):
    use(shop, COUNTED, "return '@mail.example' in trace.output, f'Saw {trace.output}'")
    log(shop, [ADA, "bo@other.example"])
    with shop.session() as session:
        traces = numbered(session)
    found = scores(shop, *traces)
    assert ([score.level for score in found], calls(shop)) == ([3, 1], 2)
    assert found[0].note == f"Saw {traces[0].output}"
    assert ADA not in str(traces)
    write(shop, "return '@other.example' in trace.output")
    assert levels(shop, *traces) == [None, None]
    write(shop, "return trace.error is None")  # it reads nothing that was redacted
    assert levels(shop, *traces) == [3, 3]


@pytest.mark.parametrize("cut", ["[:3]", "[1:7].upper()"])
def test_part_of_a_private_value_is_not_kept_in_a_note(shop, cut):
    use(shop, f"return 0, 'Saw ' + trace.output{cut}")
    log_rows(shop, [ADA])
    with shop.session() as session:
        (stored,) = numbered(session)
    (score,) = scores(shop, stored)
    assert score.level == 1
    assert "Saw " + eval(f"ADA{cut}") not in str([stored, score])


def test_a_failure_on_a_reruns_real_values_is_not_retried_on_made_up_ones(shop, endpoint):
    use(shop, "assert not trace.output.startswith('ad')", "return 1")
    endpoint.script["agent"] = lambda _: ADA
    with shop.session() as session:
        (score,) = session.judge.score_all(roll_out(session.program.runner, PROMPT, trace()))
    assert (score.level, "AssertionError" in score.note) == (None, True)


@pytest.mark.parametrize(
    "size, works_on, stops", [(6, "", True), (6, "c00003", False), (2, "", False)]
)
def test_a_run_in_which_it_always_fails_is_an_error(shop, size, works_on, stops):
    use(
        shop,
        f"return 1 / bool({works_on!r} and {works_on!r} in str(trace.input))",
        beside=[CHECKED],
    )
    shop.traffic(size)
    shop.log([row(99, output=None, error="Crashed")])
    with shop.session() as session:
        ingest(session, [week(1)])
        if stops:
            with pytest.raises(RsiError, match=r"of mine failed on every trace, 6 .*ZeroDivision"):
                loop.score(session, [week(1)])
        else:
            loop.score(session, [week(1)])
        assert len(session.store.findings.scores(week(1))) == 2 * (size + 1)


def test_a_grader_that_always_fails_is_not_tried_on_the_whole_week(shop):
    use(shop, "raise OSError")
    shop.traffic(40)
    with pytest.raises(RsiError, match="failed on every trace, 20 in all"):
        shop.observe()


def test_check_warns_of_a_grader_that_fails(shop, rsi):
    use(shop, "return trace.output.lower()")
    shop.traffic(12)
    warnings = rsi("check", shop.folder, "--json").json["warnings"]
    assert any("mine is unscored on 3 of 3" in w and "AttributeError" in w for w in warnings)


def test_a_renamed_dimension_is_not_graded_again(shop, rsi):
    use(shop, COUNTED, "return 1")
    log_rows(shop, [ADA, "Hello"])
    shop.observe()
    shop.rubric(MINE | {"name": "ours"})
    assert rsi("rename", shop.folder, "--dimension", "mine", "ours", "--json").json["rows"][
        "scores"
    ]
    shop.observe()
    assert calls(shop) == 2


@pytest.mark.parametrize("on_harm, accepted", [("return 1", True), ("raise OSError", False)])
def test_a_failure_on_the_edits_side_never_helps_it(shop, endpoint, on_harm, accepted):
    lines = f"if 'rude' in trace.output: {on_harm}", "return trace.output['queue'] in queues"
    use(shop, "queues = trace.reference.values()", *lines)

    def agent(request):
        is_edited = any(rule in request.text for rule in script.RULES.values())
        return script.agent(request) | (
            {"rude": 1} if is_edited and "parcel, case" in request.text else {}
        )

    endpoint.script["agent"] = agent
    shop.traffic(200)
    verdict = shop.round()[1].verdict
    assert (verdict.accepted, verdict.pairs_unscored > 0) == (accepted, not accepted)
