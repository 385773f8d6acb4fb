import json

import jsonschema
import pytest
import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import read_text
from rsi_pipeline.loop.publish.hosts.keys import Key
from rsi_pipeline.onboarding.starter import write_schemas
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cadense": "weekly"}, "unknown key 'cadense'; did you mean 'cadence'"),
        ({"budget": {"dolars": 5}}, "budget: unknown key 'dolars'; did you mean 'dollars'"),
        ({"votes": 1}, "did you mean 'judge.votes'"),
        ({"cadence": "daily"}, "cadence: Input should be 'weekly'"),
        ({"budget": {"calls": 0}}, "budget.calls"),
        ({"repository": {"base": "main"}}, "exactly one of git, github and gitlab"),
        ({"repository": {"git": "https://me:secret@example.com/x"}}, "take the credentials out"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(shop, changes, message):
    shop.configure(**changes)
    with pytest.raises(RsiError, match=f"agent.yaml: .*{message}") as error:
        load_agent(shop.folder)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("dimensions", "message"),
    [
        ([JUDGED | {"level": {}}], "did you mean 'levels'"),
        ([JUDGED | {"levels": {1: "Bad.", 3: "Good."}}], "must describe the levels"),
        ([JUDGED | {"check": CHECKED["check"]}], "exactly one of"),
        ([CHECKED | {"python": "graders.py:polite"}], "exactly one of"),
        ([CHECKED | {"check": None, "python": "graders.py"}], "python.function: String should"),
        ([CHECKED, CHECKED], "two dimensions are named"),
        ([CHECKED | {"check": {"kind": "matches", "value": "("}}], "regular expression"),
    ],
)
def test_a_bad_rubric_is_refused(shop, dimensions, message):
    shop.rubric(*dimensions)
    with pytest.raises(RsiError, match=f"rubric.yaml: .*{message}"):
        load_agent(shop.folder)


def test_broken_yaml_gives_its_line(shop):
    (shop.folder / "agent.yaml").write_text("name: shop\ncadence: weekly: no\n")
    with pytest.raises(RsiError, match=r"agent\.yaml, line 2"):
        load_agent(shop.folder)


def test_settings_saved_on_windows_read_the_same(shop):
    clean, file = load_agent(shop.folder), shop.folder / "agent.yaml"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_agent(shop.folder) == clean
    file.write_bytes("name: shop\n# café".encode("cp1252"))
    with pytest.raises(RsiError, match="line 2: it is not valid UTF-8"):
        load_agent(shop.folder)


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    text = "2\N{MULTIPLICATION SIGN}3"
    (tmp_path / "prompt.md").write_bytes(text.encode())
    assert read_text(tmp_path / "prompt.md") == text


def test_another_model_does_not_inherit_an_address_or_a_key(shop):
    shop.configure(models={"l1": {"name": "a", "api_base": "http://a", "api_key_env": "A_KEY"}})
    model = load_agent(shop.folder, model="b").config.models.l1
    assert (model.name, model.api_base, model.api_key_env) == ("b", None, None)


@pytest.mark.parametrize(("name", "files"), [("agent", "agents/*/agent"), ("rubric", "rubrics/*")])
def test_the_editor_schemas_are_current_and_accept_the_examples(tmp_path, name, files):
    write_schemas(tmp_path)
    schema = json.loads((ROOT / f"schemas/{name}.json").read_text())
    assert schema == json.loads((tmp_path / f"{name}.json").read_text()), "run `make schemas`"
    examples = list(ROOT.glob(f"{files}.yaml"))
    assert len(examples) >= 2
    for file in examples:
        jsonschema.validate(json.loads(json.dumps(yaml.safe_load(file.read_text()))), schema)


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("agent.yaml", "name: shop\nbudget: {calls: 5}\nbudget: {dollars: 9}", (3, 2)),
        ("agent.yaml", "name: shop\nredact:\n  patterns:\n    id: A.+\n    'id': B.+", (5, 4)),
        (
            "rubric.yaml",
            "dimensions:\n- name: fit\n  description: It fits.\n  levels:\n"
            "    1: No.\n    2: Near.\n    3: Yes.\n    '1': Never.",
            (8, 5),
        ),
    ],
)
def test_a_key_that_is_given_twice_is_refused_with_both_lines(shop, name, text, lines):
    (shop.folder / name).write_text(text)
    with pytest.raises(RsiError, match="{}, line {}: .* twice, .* line {}".format(name, *lines)):
        load_agent(shop.folder)


def test_a_key_may_override_one_that_is_merged_in(shop):
    (shop.folder / "agent.yaml").write_text(
        "name: shop\nmodels:\n  l1: &small {name: a, api_base: 'http://localhost:1'}\n"
        "  l2: &large {<<: *small, name: b}\n  agent: {<<: [*large, *small]}\n  proposer: *large"
    )
    models = load_agent(shop.folder).config.models
    assert [models.of(role).name for role in ("l1", "l2", "agent", "proposer")] == list("abbb")


def test_a_prompt_whose_key_is_given_twice_is_refused_with_both_lines():
    with pytest.raises(RsiError, match=r"(?s)prompts\.yaml .* twice, .* line 1.*line 3"):
        Key("prompts.yaml", "system").read("system: Be brief.\nother: x\nsystem: Be kind.")
