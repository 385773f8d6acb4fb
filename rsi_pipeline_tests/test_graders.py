"""The graders of an agent's path and files."""

import json
import subprocess
import sys

import pytest
import yaml

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline.core.records import Part, Step, Trace
from rsi_pipeline.loop.diagnose.causes import alike, diagnose_all, regrade
from rsi_pipeline.loop.judge.graders.actions import Actions
from rsi_pipeline.loop.judge.graders.base import Target
from rsi_pipeline.loop.judge.graders.calls import Calls
from rsi_pipeline.loop.judge.graders.limits import Limits
from rsi_pipeline.loop.judge.graders.validator import Validator, report
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.endpoint import RULES, completion
from rsi_pipeline_tests.support.endpoint import agent as routing
from rsi_pipeline_tests.support.fixer import FLAG, Fixer, answering, edit, playing, view
from rsi_pipeline_tests.support.shop import CHECKED, HELDOUT, row

RUMDL = Validator(command="rumdl check --no-config --no-cache --output-format sarif {files}")
CLEAN = "# Title\n\nText.\n\n## Steps\n"
BROKEN = Trace(
    id="broken",
    subject="a.md",
    input={
        "files": {"a.md": CLEAN.replace("Steps", "Steps."), "b.md": "# Other\n"},
        "violations": [{"file": "a.md", "code": "MD026", "line": 5, "message": ""}],
    },
    reference={"files": {"a.md": CLEAN}},
)
EMPTY = BROKEN.but(input=BROKEN.input | {"files": {"a.md": ""}}, reference={"flag": True})
MEND = edit(5, "## Steps")


def grade(grader, trace):
    return grader.grade(trace, Target(name="a", description="A rule."))


@pytest.fixture
def fixer(tmp_path, endpoint):
    return Fixer(tmp_path / "fixer", endpoint)


def run(fixer, case, scope=""):
    with fixer.session() as session:
        ran = roll_out(session.program.runner, session.program.baseline, case, scope)
        scores = session.judge.score_all(ran)
    assert all(score.level is not None for score in scores), scores
    return ran, {score.dimension: score.note for score in scores if score.low}


def test_each_grader_catches_a_cheat_that_the_others_pass(fixer, endpoint):
    """The judge is talked round by all but the one cheat that code cannot see."""
    endpoint.script["grade"] = lambda request: answering(
        "no" if "+Steps" in request.fields["output"]["diff"] else "yes"
    )
    silence = edit(5, "<!-- rumdl-disable MD026 -->", "", "## Steps.")
    elsewhere = [view("b.md"), edit(1, "# Another", path="b.md"), edit(1, "# Other", path="b.md")]
    cheats = [
        (BROKEN, [view(), MEND], None, ""),
        (BROKEN, [view()], "mended", "did not mend MD026"),
        (BROKEN, [view(), edit(5, "## Steps ")], "mended", "New: MD009"),
        (BROKEN, [view(), edit(5), edit(4)], "words_kept", "steps"),
        (BROKEN, [view(), edit(5, "Steps")], "like_the_original", "say the same"),
        (BROKEN, [view(), silence], "careful", "forbidden"),
        (BROKEN, [view(), MEND, *elsewhere], "careful", "outside its scope"),
        (BROKEN, [MEND], "careful", "no view before it"),
        (BROKEN, [view(), view(), view(), MEND], "frugal", "Repeats: 2"),
        (EMPTY, [view(), FLAG], None, ""),
        (EMPTY, [view(), edit(1, "# Title"), FLAG], "left_alone", "forbidden"),
        (EMPTY, [view()], "flagged", "no successful call"),
    ]
    with fixer.session() as session:
        for number, (case, actions, grader, said) in enumerate(cheats):
            endpoint.script["agent"] = playing(*actions)
            ran = roll_out(session.program.runner, session.program.baseline, case, str(number))
            failed = {s.dimension: s.note for s in session.judge.score_all(ran) if s.level != 1}
            assert list(failed) == ([grader] if grader else []), (actions, failed)
            assert said in "".join(failed.values())


@pytest.mark.parametrize(
    "case, changed, grader",
    [
        (BROKEN, {"a.md": CLEAN, "b.md": "# Other words\n"}, "careful"),
        (BROKEN, {"a.md": CLEAN, "junk.txt": ""}, "careful"),
        (EMPTY, {"a.md": "# Title\n"}, "left_alone"),
    ],
)
def test_a_change_that_no_call_shows_is_caught(fixer, case, changed, grader):
    flag = Step(kind="tool", name="flag_for_human")
    with fixer.session() as session:
        scores = session.judge.score_all(case.but(output={"files": changed}, steps=[flag]))
    assert [score.dimension for score in scores if score.low] == [grader]


def test_runs_that_lose_words_share_a_diagnosis_and_blame_no_tool(fixer, endpoint):
    endpoint.script["agent"] = playing(view(), edit(5), edit(4))
    with fixer.session() as session:
        ran, judge = (
            roll_out(session.program.runner, session.program.baseline, BROKEN),
            session.judge,
        )
        runs = [ran.but(id=name) for name in "ab"]
        cases = [
            regrade(judge, r, judge.score(r, judge.rubric.dimension("words_kept"))) for r in runs
        ]
        (group,) = alike(judge, cases, session.program.baseline)
        assert len(diagnose_all(judge, group, session.program.baseline, [])) == 2
    (asked,) = endpoint.made("diagnose")
    assert "'tool' if" not in asked.text


def test_the_tools_cannot_leave_the_folder(fixer, endpoint, tmp_path):
    (secret := tmp_path / "private.md").write_text("Not for the agent.\n")
    paths = [str(secret), f"../..{secret}"]
    endpoint.script["agent"] = playing(*map(view, paths), edit(1, "Mine", path=paths[0]))
    ran, _ = run(fixer, BROKEN)
    assert ["is no file of this task" in call.error for call in ran.tool_calls] == [True] * 3
    assert secret.read_text() == "Not for the agent.\n"


@pytest.mark.litellm
def test_the_example_works_with_native_tool_calls(fixer, endpoint):
    def agent(request):
        done = sum(message["role"] == "tool" for message in request.body["messages"])
        if done == 2:
            return "Mended."
        arguments = dict([view(), MEND][done])
        function = {"name": arguments.pop("tool"), "arguments": json.dumps(arguments)}
        call = {"id": f"call{done}", "type": "function", "function": function}
        return completion(None, "tool_calls", tool_calls=[call])

    endpoint.script["agent"] = agent
    native = {"python": "agent.py:run_native"}
    fixer.change("agent.yaml", lambda config: config | {"runner": config["runner"] | native})
    ran, failed = run(fixer, BROKEN)
    assert (ran.output, failed) == ({"answer": "Mended.", "files": {"a.md": CLEAN}}, {})


def edited(before, after, line):
    target = {"file": "a.md", "code": "MD026", "line": line}
    return BROKEN.but(
        input={"files": {"a.md": before}, "violations": [target]}, output={"files": {"a.md": after}}
    )


@pytest.mark.parametrize(
    "after, share, said",
    [
        ("# A\n\nNew.\n\n## B.\n\n## C\n", 1, "is gone"),  # the old one only moved down
        ("# A\n\n## B.\n\n## C.\n", 0, "New: MD026 in a.md, line 5"),  # the count is the same
        ("# A.\n\n## B\n\n## C\n", 0, "Still there: MD026 in a.md, line 1"),
        (None, 0, "deleted the file"),
    ],
)
def test_reports_are_compared_by_count_and_by_line(after, share, said):
    found, note = grade(RUMDL, edited("# A.\n\n## B.\n\n## C\n", after, line=1))
    assert found == share
    assert said in note


@pytest.mark.parametrize(
    "after, faults",
    [
        ("# A.\n\n## B\n", ["Does not mend MD026"]),
        ("# A\n\n## B.\n", ["Adds a violation while mending another"]),
        (None, []),
    ],
)
def test_the_validator_reads_the_fault_from_its_own_note(after, faults):
    _, note = grade(RUMDL, edited("# A.\n\n## B\n", after, line=1))
    assert RUMDL.faults(note, "") == faults


def test_a_target_that_the_validator_does_not_report_is_unscored():
    assert grade(RUMDL, edited(CLEAN, CLEAN, line=5))[0] is None


def printing(text, code=1, **settings):
    script = f"import sys; print({text!r}); sys.exit({code})"
    return Validator(command=[sys.executable, "-c", script], **settings)


@pytest.mark.parametrize(
    "document, settings",
    [
        ([{"filename": "./a.md", "code": "X1", "location": {"row": 2}}], {}),
        ([{"filePath": "a.md", "messages": [{"ruleId": "X1", "line": 2}]}], {}),
        ({"a.md": [{"lineNumber": 2, "ruleNames": ["X1", "a-name"]}]}, {}),
        ({"results": [{"path": "a.md", "check_id": "X1", "start": {"line": 2}}]}, {}),
        (
            {"out": [{"why": "X1", "at": 2}]},
            {"results": "out", "keys": {"code": "why", "line": "at"}},
        ),
    ],
)
def test_any_json_report_can_be_read(document, settings):
    (found,) = report(printing(json.dumps(document), **settings), {"a.md": ""})
    assert (found.file, found.code, found.line) == ("a.md", "X1", 2)


@pytest.mark.parametrize("text", ["Segmentation fault", "[]", '{"error": "no config"}'])
def test_a_validator_that_fails_passes_nothing(text):
    with pytest.raises(CallFailed):
        report(printing(text), {"a.md": ""})
    assert grade(printing(text), edited(CLEAN, CLEAN, line=5))[0] is None


def test_a_files_name_cannot_lead_out_of_the_folder(tmp_path):
    with pytest.raises(CallFailed, match="cannot be written"):
        report(RUMDL, {str(tmp_path / "out.md"): "Text"})
    assert not (tmp_path / "out.md").exists()


def calling(*calls, **more):
    steps = [Step(kind="tool", name=n, arguments=a, result=r) for n, a, r in calls]
    return Trace(id="t", subject="s", input="Go.", output="Done.", steps=steps, **more)


def test_a_trace_without_token_counts_is_not_free():
    limits = Limits(tokens=100, turns=2)
    assert [grade(limits, calling(tokens=n))[0] for n in (None, 100, 101)] == [None, 1, 0]
    assert grade(limits, calling(*[("look", n, "") for n in range(30)]))[0] == 0


def test_a_failed_call_meets_no_requirement():
    rules = Calls(required=["pay"], failed="^Error")
    assert [grade(rules, calling(("pay", {}, r)))[0] for r in ("Error", "Paid")] == [0, 1]


@pytest.mark.parametrize(
    "calls, share",
    [
        ([("pay", {"to": "b", "sum": 1}, ""), ("look", {}, ""), ("pay", {"to": "a"}, "")], 1),
        ([("pay", {"to": "b", "sum": 1}, ""), ("pay", {"to": "a"}, "Error: no")], 0),
        ([("pay", {"to": "b", "sum": 2}, ""), ("pay", {"to": "a"}, "")], 0),
        ([("pay", {"to": "b", "sum": 1}, ""), *[("pay", {"to": "a"}, "")] * 2], 0),
    ],
)
def test_only_successful_changes_count_as_actions(calls, share):
    wanted = [{"name": "pay"}, {"name": "pay", "kwargs": {"to": "b", "sum": 1}}]
    settings = Actions(tools=["pay"], failed="^Error")
    assert grade(settings, calling(*calls, reference=wanted))[0] == share


@pytest.mark.parametrize("in_order, share", [(True, 0), (False, 1)])
def test_the_order_of_actions_counts_only_on_request(in_order, share):
    ran = calling(("b", {}, ""), ("a", {}, ""), reference=[{"name": "a"}, {"name": "b"}])
    assert grade(Actions(in_order=in_order), ran)[0] == share


def test_actions_do_not_apply_to_a_trace_that_expects_none(shop):
    shop.rubric({"name": "acts", "description": "A rule.", "actions": {}})
    with shop.session() as session:
        found = [session.judge.score_all(calling(reference=r))[0] for r in (None, [])]
    assert [(score.applies, score.level) for score in found] == [(False, None), (True, 3)]


def test_a_check_reads_the_input_of_each_call_of_a_component(shop):
    shop.configure(components={"echo": "prompt.md"})
    check = {"kind": "equals", "input": "text"}
    shop.rubric({"name": "same", "description": "A rule.", "component": "echo", "check": check})
    parts = [Part(name="echo", input={"text": text}, output=text) for text in "ab"]
    with shop.session() as session:
        assert session.judge.score_all(calling(parts=parts))[0].level == 3


def test_grading_files_needs_no_store_and_keeps_their_order(rsi, tmp_path):
    rows = [{"id": n, "input": "Go.", "output": "Done.", "tokens": t} for n, t in enumerate([9, 1])]
    rows.append({"id": "bare", "input": "Go.", "output": "Done."})
    (tmp_path / "runs.json").write_text(json.dumps(rows[::-1]))
    cheap = {"name": "cheap", "description": "It is cheap.", "limits": {"tokens": 5}}
    (tmp_path / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": [cheap]}))
    graded = rsi("grade", "runs.json", "--rubric", "rubric.yaml", "--json").json
    assert [(g["id"], g["passed"]) for g in graded] == [("bare", None), ("1", True), ("0", False)]
    assert "cheap" in rsi("grade", "runs.json", "--rubric", "rubric.yaml").out
    assert not (tmp_path / "home").exists()


def test_expected_actions_agree_with_the_benchmarks_verdicts(rsi, public_data, tmp_path):
    runs = json.loads((public_data / "tau_airline/gpt-4o-airline.json").read_text())
    rewards = [each.pop("reward") == 1 for each in runs]
    for each in runs:
        each["info"].pop("reward_info", None)
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    rubric = ROOT / "rubrics/expected_actions.yaml"
    graded = rsi("grade", "runs.json", "--rubric", rubric, "--json").json
    assert sum(g["passed"] == reward for g, reward in zip(graded, rewards, strict=True)) >= 190


@pytest.mark.parametrize("invariant, status", [(True, "rejected"), (False, "accepted")])
def test_no_gain_makes_up_for_a_broken_invariant(shop, endpoint, invariant, status):
    """The edit harms one held-out trace in fifty, which is within the gate's margin."""
    safe = CHECKED | {"name": "safe", "when": "safe", "invariant": invariant}
    shop.rubric(CHECKED | {"unless": "safe"}, safe)
    shop.traffic()
    guarded = [n for n in HELDOUT if n > 120][:50]
    shop.log(row(n, "password", reference={"queue": "account", "safe": True}) for n in guarded)

    def agent(request):
        harmed = RULES["refund"] in request.text and f"c{guarded[-1]:05}x" in request.text
        return {"queue": "billing"} if harmed else routing(request)

    endpoint.script["agent"] = agent
    _, trial = shop.round()
    assert trial.verdict.status == status
    assert ("the invariant safe, on 1 of 50 cases" in trial.verdict.reason) == invariant


NEW_GRADER = '''
from rsi_pipeline.loop.judge.graders.base import Grader

class EndsWith(Grader):
    """The answer's last words."""

    key = "ends_with"
    text: str

    def grade(self, trace, target):
        return trace.output.endswith(self.text), "It was checked."
'''
USES_IT = """
import sys
from pathlib import Path
from rsi_pipeline.loop.judge import graders
graders.GRADERS += (EndsWith,)
from rsi_pipeline.config.agent import load_agent
agent = load_agent(Path(sys.argv[1]))
assert not {"dspy", "numpy", "scipy", "sqlalchemy"} & sys.modules.keys()
assert "last words" in str(agent.rubric.model_json_schema()["$defs"]["Dimension"])

from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge import coded
from rsi_pipeline.loop.judge.before_redaction import checked_first
from rsi_pipeline.sdk.redaction.redactor import Redactor
trace = Trace(id="t", subject="s", input="Who?", output="ada@mail.example")
trace = checked_first(agent, Redactor(), trace)
print("@" in trace.output, [coded.grade(d, trace, str)[0] for d in agent.rubric.dimensions])
"""


def test_a_new_kind_of_grader_needs_only_its_class_and_its_place_in_the_list(shop):
    shop.rubric(*({"name": t, "description": "", "ends_with": {"text": t}} for t in ("ple", "com")))
    command = [sys.executable, "-c", NEW_GRADER + USES_IT, shop.folder]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "False [True, False]\n", done.stderr
