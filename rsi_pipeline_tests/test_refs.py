"""`rsi test --ref`: a branch, against the base branch, each from its own checkout."""

import json
import os
from pathlib import Path

import pytest
import yaml

from rsi_pipeline_tests.support.codebase import AGENT, BROKEN, BUGGY, MENDED, TIDIED, Codebase
from rsi_pipeline_tests.support.shop import CHECKED, HELDOUT, git, row
from rsi_pipeline_tests.test_changes import BETTER, failing_on

pytestmark = pytest.mark.slow
NOT_WORSE = "--not-worse", "20"


@pytest.fixture
def code(shop):
    return Codebase(shop)


@pytest.fixture
def ref(ask):
    def run(name, *options):
        status, found = ask(None, "--ref", name, *options)
        return status, found["verdict"]["reason"]

    return run


def test_a_mended_tool_is_accepted_and_the_work_tree_is_untouched(code, ask):
    code.branch("fix", {"desks.py": MENDED}, stay=True)
    (code.folder / "desks.py").write_text("not committed, and no Python")
    before = code.on_disk()
    status, found = ask(None, "--ref", "fix", "--markdown", "comment.md")
    assert (status, found["try"]["files"]) == (0, ["desks.py"])
    assert found["fidelity"]["production"] == found["fidelity"]["baseline"] > 0
    assert '+QUEUES = {"refund"' in Path("comment.md").read_text()
    assert code.on_disk() == before


def test_a_refactoring_is_not_worse_and_a_break_is_rejected(code, ref):
    for name, text in {"tidy": TIDIED, "break": BROKEN, "typo": "def ("}.items():
        code.branch(name, {"desks.py": text})
    assert ref("tidy", *NOT_WORSE)[0] == 0
    code.shop.log(row(n, output={"queue": "account"}) for n in range(123, 400, 4))
    assert ref("break")[0] == 3
    status, reason = ref("typo", *NOT_WORSE)
    assert status == 3 and "SyntaxError" in reason


def test_the_same_files_in_a_new_commit_get_no_second_chance(code, ask):
    code.branch("tidy", {"desks.py": TIDIED}, stay=True)
    first = ask(None, "--ref", "tidy")[1]
    code.commit()
    assert ask(None, "--ref", "tidy")[1]["try"] == first["try"]


def test_a_branch_cannot_mark_its_own_work(code, ref):
    strict = "def grade(trace):\n    return trace.output == trace.reference\n"
    code.shop.rubric({"name": "queue", "description": "Right.", "python": "marks.py:grade"})
    code.commit({"marks.py": strict})
    lax = {"marks.py": "def grade(trace):\n    return trace.output['queue'] != 'general'\n"}
    lax["desks.py"] = BUGGY.replace('"general"', '"nowhere"')
    lax["rubric.yaml"] = yaml.safe_dump({"dimensions": [CHECKED | {"name": "easy"}]})
    lax["agent.yaml"] = yaml.safe_dump(code.shop.config | {"gate": {"min_pairs": 999}})
    code.branch("lax", lax, stay=True)
    assert ref("lax")[1].startswith("No gain is proven")


def test_a_branch_cannot_read_the_answers_or_quote_them(code, ref):
    reads = "import os\nassert not os.path.exists('traces/log.jsonl')\n"
    quotes = f"# {row(HELDOUT[0])['input']['message']}\n"
    code.branch("fix", {"desks.py": reads + quotes + MENDED})
    status, reason = ref("fix")
    assert status == 0 and "quotes 1 held-out subject" in reason


def test_newer_commits_on_the_base_do_not_count_as_undone(code, ask, rsi):
    code.branch("behind", {"agent.py": f"# Tidied.\n{AGENT}"})
    code.branch("clash", {"desks.py": BROKEN})
    code.commit({"desks.py": BUGGY.replace('"account"}', '"account",}')})
    assert ask(None, "--ref", "behind")[1]["try"]["files"] == ["agent.py"]
    assert "conflicts" in rsi("test", code.folder, "--ref", "clash").error


def test_replayed_tools_cannot_show_that_a_change_to_them_is_safe(code, ref):
    code.configure(runner={"tools": "replay"})
    code.branch("break", {"desks.py": BROKEN})
    for options in ((), NOT_WORSE):
        status, reason = ref("break", *options)
        assert status == 4 and "replayed" in reason


def test_a_file_that_no_run_needs_is_not_proven_harmless(code, ref):
    code.branch("source", {"source/desks.ts": "broken"})
    status, reason = ref("source", *NOT_WORSE)
    assert status == 4 and "`source/desks.ts`" in reason


def test_a_package_installed_from_the_work_tree_gives_way_to_each_checkout(code, ref, rsi):
    git(code.folder, "rm", "desks.py")
    code.commit({"src/desks.py": BUGGY})
    os.environ["PYTHONPATH"] = f"{code.folder}/src:{os.environ.get('PYTHONPATH', '')}"
    code.branch("fix", {"src/desks.py": MENDED})
    assert ref("fix")[0] == 0
    code.commit({"agent.py": f"import sys; sys.path.insert(0, '{code.folder}/src')\n{AGENT}"})
    assert "from your work tree" in rsi("test", code.folder, "--ref", "fix").error


def test_what_git_does_not_track_is_on_both_sides(code, ref):
    code.commit({".gitignore": "local/\n", "agent.py": f"open('local/.env', 'r+')\n{AGENT}"})
    code.branch("fix", {"desks.py": MENDED})
    (code.folder / "local").mkdir()
    (code.folder / "local/.env").touch()
    assert ref("fix")[0] == 0


def test_a_branch_may_change_the_prompt_or_the_model_of_an_agent_with_no_code(shop, ask, endpoint):
    endpoint.script["agent"] = failing_on("cheap")
    shop.traffic(200)
    shop.use_git()

    def branch(name, files, *options):
        git(shop.folder, "switch", "-c", name, "main")
        for file, text in files.items():
            (shop.folder / file).write_text(text)
        git(shop.folder, "add", *files)
        git(shop.folder, "commit", "-m", name)
        return ask(None, "--ref", name, *options)

    status, found = branch("prompt", {"prompt.md": BETTER, "app.py": "pass"})
    assert status == 0 and "Nothing ran `app.py`" in found["verdict"]["reason"]
    assert branch("both", {"prompt.md": BETTER, "app.py": "pass"}, *NOT_WORSE)[0] == 4
    easy = yaml.safe_dump({"dimensions": [CHECKED | {"name": "easy"}]})
    assert "changes nothing" in branch("rubric", {"rubric.yaml": easy})[1]["verdict"]["reason"]
    git(shop.folder, "switch", "main")
    git(shop.folder, "add", "agent.yaml")
    git(shop.folder, "commit", "-m", "Settings")
    cheap = json.loads(json.dumps(shop.config, default=str))
    cheap["models"]["agent"]["name"] = "cheap"
    status, found = branch("model", {"agent.yaml": yaml.safe_dump(cheap)})
    assert (status, found["try"]["model"]) == (3, "cheap")


def test_a_test_of_a_branch_leaves_the_rounds_evidence_valid(code, ref):
    def version():
        with code.shop.session() as session:
            return session.program.version, session.store.rounds.baselines()

    code.branch("fix", {"desks.py": MENDED, "prompt.md": BETTER})
    before = version()
    assert ref("main", "--base", "fix")[0] != 0
    assert version() == before


def test_a_bad_ref_or_no_repository_is_named(shop, rsi):
    assert "is in none" in rsi("test", shop.folder, "--ref", "x").error
    Codebase(shop, 0)
    for name in ("nowhere", "--help"):
        assert f"has no branch or commit {name}" in rsi("test", shop.folder, f"--ref={name}").error


def test_a_change_to_a_grader_or_a_readme_alone_is_no_try(code, ask):
    code.shop.rubric({"name": "queue", "description": "Right.", "python": "marks.py:grade"})
    code.commit({"marks.py": "def grade(trace):\n    return trace.output == trace.reference\n"})
    code.branch("lax", {"marks.py": "def grade(trace):\n    return True\n", "README.md": "Hello."})
    status, found = ask(None, "--ref", "lax", "--markdown", "comment.md")
    assert (status, found["verdict"]["pairs_used"]) == (4, 0)
    assert "how the agent is judged,** in `marks.py`." in Path("comment.md").read_text()
    code.branch("fix", {"desks.py": MENDED})
    assert ask(None, "--ref", "fix")[1]["try"]["number"] == 1


def test_a_test_from_another_folder_finds_the_same_store(shop, ask, monkeypatch):
    del os.environ["RSI_HOME"]
    shop.traffic(120)
    ask(BETTER)
    os.environ.pop("RSI_HOME", None)
    monkeypatch.chdir(shop.folder)
    assert ask(f"Hello. {BETTER}")[1]["try"]["number"] == 2
