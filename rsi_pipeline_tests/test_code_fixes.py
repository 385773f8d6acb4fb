"""A coding agent under the gate: a planted bug in a tool, from traces to a pull request."""

import json
import os
import re
from pathlib import Path

import pytest

from rsi_pipeline.loop.round import mend_code
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.codebase import BROKEN, BUGGY, MENDED, Codebase
from rsi_pipeline_tests.support.lane import Lane, python
from rsi_pipeline_tests.support.shop import git, numbers

# It notes all that it can reach from its folder, and then writes the files that it is told to.
CODER = """
import json, pathlib, subprocess, sys
files = [p.read_text(errors="replace") for p in pathlib.Path("..").rglob("*") if p.is_file()]
history = subprocess.run(["git", "log", "-p", "--all"], capture_output=True, text=True).stdout
print(json.dumps([sys.stdin.read(), history, *files]), file=open(sys.argv[1], "a"))
for name, text in json.loads(sys.argv[2]).items():
    pathlib.Path(name).write_text(text)
"""


def hire(code, files, **more):
    command = python(CODER, Path("seen").resolve(), json.dumps(files))
    dispatch = {"command": command, "test": python("import desks"), "env": ["PYTHONPATH"]}
    code.shop.configure(triage={"dispatch": dispatch} | more)


@pytest.fixture
def code(shop, endpoint):
    endpoint.script["diagnose"] = lambda request: script.diagnose(request) | {"cause": "tool"}
    found = Codebase(shop)
    found.configure(repository={"git": "."})
    return found


def mend(code):
    code.shop.observe()
    with code.shop.session() as session:
        return mend_code(session)


def branches(code):
    return git(code.folder, "branch", "--list", "rsi/*").split()


def test_a_planted_bug_in_a_tool_ends_as_a_pull_request_with_a_verdict(code, rsi):
    hire(code, {"desks.py": MENDED})
    found = rsi("run", code.folder, "--json").json
    fix = found["fix"]
    assert (found["candidate"], fix["verdict"]["status"]) == (None, "accepted")
    assert git(code.folder, "diff", "--name-only", "main", fix["branch"]) == "desks.py\n"
    text = Path(fix["proposal"]["location"]).read_text()
    parts = [
        '+QUEUES = {"refund"',
        script.TITLES["refund"],
        "**Accepted.**",
        "[Better]",
        "Refusals",
    ]
    assert sorted(parts, key=text.index) == parts and "case c0" not in text

    seen = set(map(int, re.findall(r"case c(\d{5})x", Path("seen").read_text())))
    assert seen and seen <= set(numbers("train"))
    assert "is accepted" in rsi("run", code.folder).out
    assert len(Path("seen").read_text().splitlines()) == 1


def test_a_harmful_change_is_not_pushed_though_it_eases_the_rubric(code, rsi):
    easy = "dimensions: [{name: queue, description: Any., check: {kind: max_words, value: 9}}]"
    hire(code, {"desks.py": BROKEN.replace('"shipping"', '"none"'), "rubric.yaml": easy})
    fix = mend(code)
    assert "The gate rejected" in fix.outcome and not (fix.proposal or branches(code))
    assert not mend(code).issue_id
    again = "fix", code.folder, "--issue", fix.issue_id, "--json"
    assert rsi(*again).error == 3
    hire(code, {})
    assert rsi(*again).error == 1
    hire(code, {"desks.py": MENDED})
    assert rsi(*again).json["fix"]["proposal"] == rsi(*again).json["fix"]["proposal"]
    assert len(branches(code)) == 1


def test_its_code_runs_without_our_secrets(code):
    os.environ["SECRET_KEY"] = "x"
    hire(code, {"desks.py": f"import os\nassert 'SECRET_KEY' not in os.environ\n{MENDED}"})
    (code.folder / ".env").write_text("KEY=x")
    code.commit(
        {".gitignore": ".env", "desks.py": f"assert not __import__('glob').glob('.env'){BUGGY}"}
    )
    assert mend(code).verdict.accepted


def test_where_the_tool_cannot_be_rerun_the_pull_request_says_so(code):
    code.configure(runner={"python": None})
    hire(code, {"desks.py": MENDED})
    assert "**This change is untested.**" in Path(mend(code).proposal.location).read_text()


def test_a_change_that_copies_from_a_trace_is_not_pushed(code):
    hire(code, {"desks.py": f"{MENDED}# as in c{numbers('train')[0]:05}x\n"})
    assert "copies an identifier" in mend(code).outcome and not branches(code)


def test_an_issue_that_a_prompt_can_mend_is_left_to_the_search(code, endpoint):
    endpoint.script["diagnose"] = script.diagnose
    hire(code, {"desks.py": MENDED})
    assert not mend(code).issue_id and not Path("seen").exists()


def test_a_fix_for_a_burst_of_failures_goes_through_the_gate_too(code):
    lane = Lane(code.shop)
    code.shop.observe()
    hire(code, {"desks.py": BROKEN.replace('"shipping"', '"none"')})
    lane.fail("ababa")
    (action,) = lane.tick()
    assert "The gate rejected" in action.outcome and not branches(code)
    hire(code, {"desks.py": MENDED})
    lane.fail("ababa", site="other")
    (action,) = lane.tick()
    assert "**Accepted.** A loss of over 5" in Path(action.proposal.location).read_text()
