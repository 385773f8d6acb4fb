"""The benchmarks run, and count rightly. No figure about quality or speed comes from here."""

import json
import re
from difflib import get_close_matches

import pytest
import yaml

from benchmarks import speed
from benchmarks.judges import dialogues, grouping, l1, l2, planted
from benchmarks.judges.bench import Bench
from benchmarks.optimizer import __main__ as optimizer
from benchmarks.optimizer.arms import Run
from benchmarks.optimizer.tasks import Labelled, Members
from benchmarks.planted.__main__ import report
from benchmarks.planted.measure import measure
from benchmarks.planted.tasks import STORE, Policies, line_with
from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline_tests.support import endpoint as script
from rsi_pipeline_tests.support.endpoint import QUEUES, RULES, failure
from rsi_pipeline_tests.support.shop import row

TOKENS_A_CALL = 15


@pytest.fixture
def labelled(tmp_path):
    rows = [row(n) for n in range(160)]
    lines = [f"{r['input']['message']};{r['reference']['queue']}\r\n" for r in rows]
    (tmp_path / "shop.csv").write_text("Text;Label\r\n" + "".join(lines), "utf-8-sig")
    return tmp_path / "shop.csv"


def is_reflection(request):
    return "response_format" not in request.body


def agent(request):
    if is_reflection(request):
        return f"```\n{RULES['parcel']}\n```"
    text = request.text.rpartition("About my")[2]
    return {"label": script.route(request.text, text).replace("general", QUEUES["password"])}


def test_a_labelled_file_goes_through_every_arm_and_is_not_paid_twice(labelled, endpoint, capsys):
    endpoint.script["agent"] = agent
    out = labelled.parent / "out"
    options = {"csv": labelled, "seed": [7], "tokens": 6000, "api_base": endpoint.url}
    optimizer.main(out, model="scripted", **options)
    [saved] = out.glob("*/outcome.json")
    found = json.loads(saved.read_text())
    first, stock, ours = (found[arm] for arm in ("first", "stock", "ours"))
    assert sum(first["test"]) < sum(stock["test"]) < sum(ours["test"]) == 40
    assert 0 < found["diagnosis_tokens"] < ours["tokens"] <= 6000

    reflections = " ".join(r.text for r in endpoint.requests if is_reflection(r))
    traffic, _ = Labelled(labelled, "text", "label", None).write(labelled.parent, 7)
    read = {split_of(r["id"]) for r in traffic if r["input"]["text"] in reflections}
    assert read == {"train"}

    production, tests = 120, 4 * 40
    counted = stock["tokens"] + ours["tokens"] + found["gate_tokens"]
    assert counted == (len(endpoint.requests) - production - tests) * TOKENS_A_CALL
    assert "| 7 | Ours | 100.0 |" in capsys.readouterr().out
    assert (out / "gain.png").read_bytes().startswith(b"\x89PNG")

    paid = len(endpoint.requests)
    saved.unlink()
    optimizer.main(out, model="scripted", **options)
    assert (len(endpoint.requests), json.loads(saved.read_text())) == (paid, found)


def test_our_arm_can_be_measured_without_its_rivals(labelled, endpoint, capsys):
    endpoint.script["agent"] = agent
    options = {"csv": labelled, "seed": [7], "tokens": 6000, "api_base": endpoint.url}
    optimizer.main(labelled.parent / "out", model="scripted", rivals=False, **options)
    arms = re.findall(r"\| 7 \| ([\w ]+) \|", capsys.readouterr().out)
    assert arms == ["First prompt", "Ours"]
    assert not any(map(is_reflection, endpoint.made("agent")))


def test_an_outage_is_never_counted_against_an_arm(labelled, endpoint, capsys):
    out = labelled.parent / "out"
    options = {"csv": labelled, "seed": [7], "tokens": 6000, "api_base": endpoint.url}
    endpoint.script["agent"] = lambda r: failure(400) if is_reflection(r) else agent(r)
    with pytest.raises(RsiError, match="reflection failed"):
        optimizer.main(out, model="scripted", **options)

    _, test = Labelled(labelled, "text", "label", None).write(labelled.parent, 7)
    unlucky = [test[0]["input"]["text"], "The label is the right one"]
    endpoint.script["agent"] = lambda r: (
        failure(400) if all(s in r.text for s in unlucky) else agent(r)
    )
    optimizer.main(out, model="scripted", **options)
    assert "40 rows in all, less 1 that an outage left unscored" in capsys.readouterr().out


def test_a_text_typed_another_way_is_not_both_traffic_and_test(labelled, tmp_path):
    again = labelled.read_text("utf-8-sig").partition("\n")[2].upper().replace(" ", "  ")
    with labelled.open("a") as file:
        file.write(again)
    assert sum(map(len, Labelled(labelled, "text", "label", None).write(tmp_path, 0))) == 160


def test_a_missing_column_is_named(labelled, tmp_path):
    with pytest.raises(RsiError, match=r"no column team\. See --label-column"):
        Labelled(labelled, "text", "team", None).write(tmp_path, 0)


def test_a_row_without_a_label_is_named(labelled, tmp_path):
    with labelled.open("a") as file:
        file.write("No label here;\r\n")
    with pytest.raises(RsiError, match=r"shop\.csv, row 162: it has no label"):
        Labelled(labelled, "text", "label", None).write(tmp_path, 0)


def test_a_label_typed_another_way_is_the_same_label(labelled, tmp_path):
    with labelled.open("a") as file:
        file.write("Where is my money?;Billing.\r\n")
    rows = [
        r for part in Labelled(labelled, "text", "label", None).write(tmp_path, 0) for r in part
    ]
    assert {r["reference"]["label"] for r in rows} == set(QUEUES.values())


def test_the_members_prompt_schema_and_rubric_agree_on_bare_values(tmp_path):
    Members().write(tmp_path, 0)
    fields = json.loads((tmp_path / "output.json").read_text())["properties"]
    dimensions = yaml.safe_load((tmp_path / "rubric.yaml").read_text())["dimensions"]
    assert {d["output"]: "string" for d in dimensions} == {n: f["type"] for n, f in fields.items()}
    assert "citations" not in (tmp_path / "prompt.md").read_text()


def test_judging_again_makes_no_calls(capsys):
    speed.main(traces=20, concurrency=4, seconds=0.001)
    rows = [line.split(" | ")[1:3] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [["20", "20"], ["20", "20"], ["20", "0"]]


def test_planted_cases_are_counted_against_their_own_levels(endpoint, tmp_path):
    def grade(request):
        fields = request.body["response_format"]["json_schema"]["schema"]["properties"]
        answers = {name: "no" if "answer" in name else [] for name in fields}
        return answers | ({"note": "Bad.", "level": 1} if "level" in fields else {})

    endpoint.script["grade"] = grade
    endpoint.script["diagnose"] = lambda r: {
        "quotation": str(r.fields["output"]),
        "mistake": "Any.",
        "cause": "model",
    }
    bench = Bench(tmp_path, "scripted", endpoint.url)
    assert "| Level 2 | 2 of 6 (33%) | 0 of 6 (0%) |" in l1.report(bench, 1, False)
    assert "| Planted wrong scores: blames the judge | 0 of 5 (0%) |" in l2.report(bench, 1, False)
    tuned, reported = ({str(c.trace.input) for c in planted.cases(8, t)} for t in (True, False))
    assert not tuned & reported


def test_the_public_data_sets_are_read_whole(endpoint, public_data, tmp_path):
    endpoint.script["grade"] = lambda r: {"note": "Any.", "level": 3}
    endpoint.script["propose"] = lambda r: {"instruction": "Read the whole conversation."}
    bench = Bench(tmp_path, "scripted", endpoint.url)
    lines = dialogues.report(bench, public_data / "llm_rubric").splitlines()
    as_written, commonest = (
        line.split("|")[2:] for line in lines if "as written" in line or "Always 3" in line
    )
    assert as_written == commonest
    endpoint.script["agent"] = lambda r: {"mistake": "When in doubt, the agent should ask."}
    groups = grouping.report(bench, public_data / "failure_reasons")
    assert "| Restated | rsi-pipeline | 1 | 0.00 |" in groups


@pytest.mark.slow
def test_a_planted_fault_is_checked_for_harm_blamed_and_scored(endpoint, tmp_path):
    policies = STORE["QUESTIONS"]["policies"]
    forms = {re.escape(f).replace(r"\{item\}", ".+"): n for n in policies for f in policies[n]}
    sound = Policies("none", False).planted(0).sound

    def agent(request):
        """Repeats the line that is most like the one which has the answer."""
        prompt, question = (message["content"] for message in request.body["messages"])
        form = next(each for each in forms if re.search(each, question))
        right = line_with(forms[form], sound)
        return {"answer": [*get_close_matches(right, prompt.splitlines(), 1, 0.8), "No."][0]}

    endpoint.script["agent"] = agent
    endpoint.script["diagnose"] = lambda r: {
        "quotation": r.fields["input"],
        "mistake": "Old.",
        "cause": "prompt",
    }
    found = measure(Run(Policies("wrong", True), 0, tmp_path, 0, "any", endpoint.url, 8), 0)
    assert found.arms["ours"].prompt == found.arms["sound"].prompt
    assert found.score("faulty") < 0.9
    assert "first in 1 of 1" in (page := report([found]))
    assert "win back 100%" in page
    arms = found.arms | {"sound": found.arms["sound"].but(test=[0.95])}
    assert "win back 100%" in report([found.but(arms=arms)]), "and never more"
