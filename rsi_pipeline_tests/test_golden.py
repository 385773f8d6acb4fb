import asyncio
import json
import runpy
from pathlib import Path
from xml.etree import ElementTree

import dagster as dg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import load_yaml
from rsi_pipeline.core.records import Cost, Score
from rsi_pipeline.core.weeks import this_week
from rsi_pipeline.defs.instance import dagster_home
from rsi_pipeline.defs.launch import launch
from rsi_pipeline.golden import current
from rsi_pipeline.golden.maker import Maker
from rsi_pipeline.golden.results import CaseResult, Results, objection
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.round import find_candidate
from rsi_pipeline.web.assistant import make_server
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.fixer import FINISH, FLAG, HINT, Fixer, capable, playing
from rsi_pipeline_tests.support.shop import git

EXAMPLE = ROOT / "agents/doc_fixer"
CONFIG = load_yaml(EXAMPLE / "golden.yaml", Golden)
MENDED = load_agent(EXAMPLE).rubric.dimension("mended")
VALIDATOR = MENDED.validator
LAYOUTS = list(runpy.run_path(EXAMPLE / "example.py")["LAYOUTS"].values())
WORD = st.text("abcdefghijklmnopqrstuvwxyz", min_size=3, max_size=9)


@pytest.fixture
def fixer(tmp_path, endpoint):
    made = Fixer(tmp_path / "fixer", endpoint)
    made.keep_originals(12)
    return made


@pytest.mark.parametrize("code", CONFIG.rules)
@settings(max_examples=3)
@given(seed=st.integers(), name=WORD, thing=WORD, newline=st.sampled_from(["\n", "\r\n"]))
def test_an_original_always_passes_and_its_case_always_fails(code, seed, name, thing, newline):
    words = {"name": name, "Name": name.title(), "does": f"keeps a {thing}", "thing": thing}
    texts = {f"{n}.md": t.format(**words).replace("\n", newline) for n, t in enumerate(LAYOUTS)}
    config = Golden(seed=seed, variants=2, rules={code: CONFIG.rules[code]})
    cases = Maker(config, VALIDATOR, texts, Path()).make(None).cases
    assert len(cases) == 2
    for case in cases:
        assert [violation.code for violation in case.violations] == [code]
        assert case.answer == {case.original: texts[case.original]}
        assert VALIDATOR.grade(case.trace.but(output={"files": case.answer}), MENDED)[0] == 1
        assert VALIDATOR.grade(case.trace.but(output={"files": {}}), MENDED)[0] == 0


def test_a_set_is_frozen_and_tied_to_the_originals_commit(fixer, rsi):
    assert rsi("golden", "make", fixer.folder, "--json").json["commit"] is None
    git(fixer.folder, "commit", "--message=Fewer", "originals")
    made = rsi("golden", "make", fixer.folder, "--json").json
    assert made["commit"] == git(fixer.folder, "rev-parse", "HEAD").strip()
    file = fixer.folder / "golden" / f"{made['set']}.json"
    data = file.read_bytes()
    file.unlink()
    assert rsi("golden", "make", fixer.folder, "--json").json == made
    assert file.read_bytes() == data
    file.write_bytes(data.replace(b"Alder", b"Elder"))
    assert "changed since it was frozen" in rsi("golden", "run", fixer.folder).error
    fixer.change("golden.yaml", lambda config: config | {"seed": 1})
    assert rsi("golden", "make", fixer.folder, "--json").json["set"] != made["set"]


def test_a_new_rule_needs_only_config_and_leaves_the_other_cases(fixer):
    before = current.set_of(load_agent(fixer.folder)).cases
    rule = {"MD039": {"find": r"\[(\w[^]]*)]\(", "replace": r"[ \1 ]("}}
    fixer.change("golden.yaml", lambda config: config | {"rules": config["rules"] | rule})
    after = current.set_of(load_agent(fixer.folder)).cases
    assert [case.group for case in after if case not in before] == ["MD039"] * 3
    assert all(case in after for case in before)
    assert {(c.trace.subject, c.original) for c in after} == {(c.original,) * 2 for c in after}


def test_a_dirty_original_and_a_wrong_injection_are_named(fixer, rsi):
    rule = {"MD047": {"find": "^(##) ", "replace": r"\1  "}}
    fixer.change("golden.yaml", lambda config: config | {"rules": config["rules"] | rule})
    said = rsi("golden", "make", fixer.folder).err
    assert "MD047 has 0 of 3 cases" in said and "it reported MD019" in said
    assert "has 0 of 3" in rsi("golden", "run", fixer.folder, "--rule=MD047").error
    (fixer.folder / "originals/bad.md").write_text("# Title.\n")
    assert "MD026 in bad.md, line 1" in rsi("golden", "make", fixer.folder).error


def test_coverage_names_what_has_no_case(fixer, rsi):
    asked = {"files": {"a.md": "Text\n"}, "violations": [{"file": "a.md", "code": "MD041"}]}
    (fixer.folder / "traces/log.json").write_text(json.dumps([{"input": asked, "output": "Done"}]))
    found = rsi("golden", "coverage", fixer.folder, "--json").json
    assert found["production_without_case"] == ["MD041"]
    assert {"MD001", "MD026"} & set(found["validator_without_case"]) == {"MD001"}

    fixer.change("golden.yaml", lambda config: config | {"list_rules": ["no-such-linter"]})
    assert "mend `list_rules`" in rsi("golden", "coverage", fixer.folder).error


def test_a_partial_rerun_costs_its_own_cases_and_ci_fails_on_a_drop(fixer, rsi, endpoint, tmp_path):
    def run(*options):
        return rsi("golden", "run", fixer.folder, *options)

    first = run("--json", "--junit=out/junit.xml")
    rates = {rule: rate["rate"] for rule, rate in first.json["by_rule"].items()}
    assert rates == {"MD009": 1, "MD018": 1, "MD026": 0, "empty_file": 1}
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (suite.get("tests"), len(suite.findall("testcase/failure"))) == ("15", 3)
    assert "80.0%, under 90.0%" in run("--min-pass=0.9").error
    (tmp_path / "before.json").write_text(first.out)

    with (fixer.folder / "knowledge.md").open("a") as file:
        file.write(f"- MD026: {HINT}\n")
    endpoint.requests.clear()
    again = run("--last-failed", "--baseline=before.json", "--json").json
    assert [(case["group"], case["passed"]) for case in again["cases"]] == [("MD026", True)] * 3
    assert all("MD026" in request.text for request in endpoint.requests)
    assert run("--last-failed", "--json").json["cases"] == []

    endpoint.script["agent"] = playing(FLAG)
    worse = run("--rule=MD009", "--fresh", "--baseline=before.json")
    assert "3 passed before and 0 now" in worse.error
    assert run("--last-failed", "--json").json["total"]["failed"] == 3
    assert "No case fits" in run("--rule=MD018", f"--case={again['cases'][0]['id']}").error
    assert "no rule MD999" in run("--rule=MD999").error


def test_an_outage_is_no_failed_case(fixer, rsi, endpoint):
    endpoint.script["agent"] = lambda r: failure(400) if "MD018" in r.text else capable(r)
    found = rsi("golden", "run", fixer.folder, "--json").json["by_rule"]["MD018"]
    assert found == {"passed": 0, "failed": 0, "unscored": 3, "rate": None}


def test_cases_that_went_unscored_do_not_help_a_run_past_ci(fixer, rsi, endpoint, tmp_path):
    run = "golden", "run", fixer.folder
    (tmp_path / "before.json").write_text(rsi(*run, "--json").out)
    endpoint.script["agent"] = lambda r: failure(400) if "MD018" in r.text else capable(r)
    assert "60.0%, under 70.0%" in (rsi(*run, "--fresh", "--min-pass=0.7").error or "")
    assert "12 passed before and 9 now" in rsi(*run, "--baseline=before.json").error


def test_a_heldout_cases_notes_are_hidden(fixer, rsi):
    cases = rsi("golden", "run", fixer.folder, "--json").json["cases"]
    scored = [(c["split"], s["note"]) for c in cases for s in c["scores"] if s["level"] is not None]
    assert {(split == "heldout", note == "(held out)") for split, note in scored} == {
        (True, True),
        (False, False),
    }


def test_a_new_edit_to_a_negative_case_fails_ci_whatever_drop_is_allowed():
    def results(edited):
        score = Score(trace_id="empty", dimension="mended", judge="", level=3, note="")
        about = {"id": "empty", "kind": "negative", "group": "empty", "split": "dev"}
        case = CaseResult(**about, edited=edited, scores=[score])
        return Results(set="a", prompt_version="b", cost=Cost(), cases=[case])

    assert objection(results(True), None, results(True), margin=1) is None
    assert "edits 1 negative case" in objection(results(True), None, results(False), margin=1)


def test_a_renamed_original_keeps_its_split(fixer):
    def splits():
        cases = current.set_of(load_agent(fixer.folder)).cases
        return {(case.original, case.split) for case in cases if case.kind == "variant"}

    before, folder = splits(), fixer.folder / "originals"
    for name, _ in before:
        (folder / name).rename(folder / f"new-{name}")
    assert splits() == before
    edited = folder / f"new-{min(before)[0]}"
    edited.write_text(edited.read_text() + "\nOne more line.\n")
    assert splits() == before


def test_a_round_proposes_guidance_for_the_rule_that_fails(tmp_path, endpoint, rsi):
    fixer = Fixer(tmp_path / "fixer", endpoint, variants=50)
    fixer.change("golden.yaml", lambda c: c | {"rules": {"MD026": c["rules"]["MD026"]}})
    fixer.change("agent.yaml", lambda config: config | {"gate": {"min_pairs": 12}})
    outcome = rsi("run", fixer.folder, "--json").json
    added = git(fixer.folder, "diff", "main", outcome["proposal"]["branch"])
    assert "knowledge.md" in added and "\n+- MD026: " in added
    edited = ["--candidate", outcome["candidate"]["id"], "--split=dev", "--json"]
    assert rsi("golden", "run", fixer.folder, *edited).json["total"]["rate"] == 1


def test_a_rule_for_negative_cases_races_on_those_alone(fixer, endpoint):
    def hasty(request):
        is_untold = "MD041" in request.text and "is flagged for a person" not in request.text
        return {"action": FINISH} if is_untold and "(The file" in request.text else capable(request)

    endpoint.script["agent"] = hasty
    fixer.change("golden.yaml", lambda c: c | {"rules": {"MD018": c["rules"]["MD018"]}})
    fixer.change("golden.yaml", lambda config: config | {"variants": 10})
    fixer.change("agent.yaml", lambda config: config | {"gate": {"min_pairs": 3}})
    launch(load_agent(fixer.folder), "observe", "budget", (this_week(), this_week()))
    with fixer.session() as session:
        find_candidate(session)
    tried = [request.text for request in endpoint.made("agent") if HINT in request.text]
    assert tried and all("MD041" in text for text in tried)


def test_the_estimate_counts_each_turn_of_the_agent(fixer, rsi):
    fixer.change("rubric.yaml", lambda rubric: rubric | {"dimensions": rubric["dimensions"][:1]})
    estimate = rsi("check", fixer.folder, "--json").json["estimate"]["observe"]
    cost = rsi("golden", "run", fixer.folder, "--json").json["cost"]
    assert estimate["calls"] >= cost["calls"] > 2 * 15


def test_each_step_is_a_skill_and_none_shows_a_heldout_case(fixer):
    async def use():
        async with Client(make_server(fixer.folder, None, None)) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            assert (await call("make_golden_set"))["cases"] == 15
            assert "MD001" in (await call("read_coverage"))["validator_without_case"]
            ran = (await call("run_golden_cases"))["cases"]
            assert {case["split"] for case in ran} <= {"train", "dev"}
            assert (await call("read_golden_case", case_id=ran[0]["id"]))["violations"]
            cases = current.set_of(load_agent(fixer.folder)).cases
            hidden = next(case.id for case in cases if case.split == "heldout")
            assert "No train or dev case" in await call("read_golden_case", case_id=hidden)
            better = await call("run_golden_cases", prompt=f"- MD026: {HINT}\n")
            assert better["total"]["rate"] == 1

    asyncio.run(use())


def test_the_set_and_its_results_are_assets(fixer):
    launch(load_agent(fixer.folder), "golden", "budget")
    with dg.DagsterInstance.from_config(str(dagster_home())) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["fixer", "golden_results"]))
    assert event.asset_materialization.metadata["rate"].value == 0.8
