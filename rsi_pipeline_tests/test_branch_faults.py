"""Faults in testing a branch, and in the coding agent under the gate."""

import os
import threading
from pathlib import Path

import pytest

from rsi_pipeline.loop.validate import showcase
from rsi_pipeline.ops.erasure import erase
from rsi_pipeline.store import tables
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.codebase import AGENT, BROKEN, BUGGY, MENDED, Codebase
from rsi_pipeline_tests.support.shop import HELDOUT, git
from rsi_pipeline_tests.test_changes import failing_on
from rsi_pipeline_tests.test_code_fixes import hire, mend

pytestmark = pytest.mark.slow
NOT_WORSE = "--not-worse", "20"
TIDIED_AGENT = f"# Tidied.\n{AGENT}"
CALLS_A_MODEL = """
import json, openai

def run(input, prompt, api_base):
    ask = openai.OpenAI(base_url=api_base, api_key="none").chat.completions.create
    reply = ask(model="agent", messages=[{"role": "user", "content": prompt.format(**input)}])
    return json.loads(reply.choices[0].message.content)
"""


@pytest.fixture
def code(shop):
    return Codebase(shop)


@pytest.fixture
def caller(shop):
    code = Codebase(shop, 0)
    shop.traffic(120)
    code.commit({"agent.py": CALLS_A_MODEL})
    return code


@pytest.fixture
def verdict(ask):
    return lambda name, *options: ask(None, "--ref", name, *options)[1]["verdict"]


def test_a_model_that_the_code_names_is_not_proven_by_running_another(caller, verdict, endpoint):
    endpoint.script["agent"] = failing_on("cheap")
    caller.branch("cheap", {"agent.py": CALLS_A_MODEL.replace('"agent"', '"cheap"')})
    found = verdict("cheap", *NOT_WORSE)
    assert found["status"] != "accepted", found["reason"]


def test_one_file_that_ran_does_not_vouch_for_another_that_did_not(code, verdict):
    code.commit({"source/desks.py": BUGGY})  # desks.py is built from it
    code.branch("break", {"source/desks.py": BROKEN, "agent.py": TIDIED_AGENT})
    found = verdict("break", *NOT_WORSE)
    assert found["status"] != "accepted", found["reason"]


def test_a_gain_names_a_changed_file_that_only_a_replayed_tool_uses(code, verdict):
    tool = "def queue_for(topic):\n    from table import QUEUES\n    return QUEUES[topic]\n"
    table = 'QUEUES = {"refund": "general", "parcel": "shipping", "password": "account"}\n'
    code.commit({"desks.py": tool, "table.py": table})
    code.configure(runner={"tools": "replay"})
    code.commit({"tools.py": AGENT.partition("def run")[0]})
    run = "from tools import look_up\n\ndef run" + AGENT.partition("def run")[2]
    code.commit({"agent.py": run})
    better = run.replace('strip(","))', 'strip(",")).replace("general", "billing")')
    code.branch("both", {"agent.py": better, "table.py": "def ("})
    found = verdict("both")
    assert found["status"] != "accepted" or "table.py" in found["reason"], found["reason"]


def test_a_module_that_the_branch_renamed_is_not_imported_from_the_work_tree(code, rsi):
    git(code.folder, "rm", "desks.py")
    code.commit({"src/desks.py": BUGGY})
    os.environ["PYTHONPATH"] = f"{code.folder}/src:{os.environ.get('PYTHONPATH', '')}"
    code.branch("rename", {"agent.py": TIDIED_AGENT}, stay=True)
    git(code.folder, "mv", "src/desks.py", "src/queues.py")
    code.commit()
    git(code.folder, "switch", "main")
    result = rsi("test", code.folder, "--ref", "rename", *NOT_WORSE)
    assert result.error != 0, result.out


def test_a_gain_does_not_come_from_a_file_that_was_never_committed(code, rsi):
    code.branch("fix", {"agent.py": AGENT.replace("desks", "new_desks")}, stay=True)
    (code.folder / "new_desks.py").write_text(MENDED)
    result = rsi("test", code.folder, "--ref", "fix")
    assert result.error != 0 or "new_desks.py" in result.out, result.out


def test_an_older_base_does_not_store_what_todays_settings_redact(code, verdict):
    git(code.folder, "tag", "v1")
    code.configure(redact={"patterns": {"case": r"c\d{5}x"}})
    code.commit({"desks.py": MENDED})
    verdict("main", "--base", "v1")
    with code.shop.session() as session:
        traces = session.store.traces
        stored = traces.bodies(traces.select(tables.traces))
    assert sum("case c0" in str(body) for body in stored) == 0


def test_the_comment_holds_no_trace_when_the_branch_moves_them(code, verdict):
    code.branch("move", {"desks.py": MENDED}, stay=True)
    git(code.folder, "mv", "traces", "logs")
    code.configure(traces=["logs"])
    git(code.folder, "switch", "main")
    verdict("move", "--markdown", "comment.md")
    comment = Path("comment.md").read_text()
    assert not [n for n in HELDOUT if f"c{n:05}x" in comment]


def test_an_erasure_during_a_code_fix_is_not_undone(code, endpoint, monkeypatch):
    endpoint.script["diagnose"] = lambda request: script.diagnose(request) | {"cause": "tool"}
    code.configure(repository={"git": "."})
    hire(code, {"desks.py": MENDED})
    manners, erasing = showcase._manners, {}

    def erase_one(trace_id):
        with code.shop.session() as session:
            erase(session.store, f"customer-{trace_id[1:]}")

    def meanwhile(store, gateway, trial, *rest):
        shown = trial.examples[0].trace_id
        erasing[shown] = threading.Thread(target=erase_one, args=[shown])
        erasing[shown].start()
        erasing[shown].join(10)
        return manners(store, gateway, trial, *rest)

    monkeypatch.setattr(showcase, "_manners", meanwhile)
    fix = mend(code)
    ((erased, thread),) = erasing.items()
    thread.join()
    with code.shop.session() as session:
        assert not session.store.traces.by_id([erased])
        kept = [each.trace_id for each in session.store.tests.trial(fix.trial_id).examples]
    assert erased not in kept


def test_a_branch_cannot_win_by_editing_the_references(code, rsi):
    log = (code.folder / "traces/log.jsonl").read_text()
    log = log.replace('"reference": {"queue": "billing"}', '"reference": {"queue": "nowhere"}')
    files = {"desks.py": BUGGY.replace('"general"', '"nowhere"'), "traces/log.jsonl": log}
    code.branch("relabel", files, stay=True)
    result = rsi("test", code.folder, "--ref", "relabel")
    assert result.error != 0 or "log.jsonl" in result.out


def test_a_fix_to_a_replayed_tool_is_called_untested_and_gets_no_figure(code, endpoint):
    endpoint.script["diagnose"] = lambda request: script.diagnose(request) | {"cause": "tool"}
    code.configure(repository={"git": "."}, runner={"tools": "replay"})
    hire(code, {"desks.py": MENDED})
    text = Path(mend(code).proposal.location).read_text()
    assert "untested" in text and "+0.0 points" not in text, text
