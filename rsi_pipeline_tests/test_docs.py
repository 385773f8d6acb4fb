import re
from types import SimpleNamespace

import yaml

from rsi_pipeline import config
from rsi_pipeline.config.settings import Settings
from rsi_pipeline.config.team import Runner
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.judge.graders.base import Target
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.shop import trace


def examples(page, language):
    found = re.findall(f"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())
    assert found, page
    return found


def test_the_examples_in_the_docs_work():
    (whole,) = examples("reference.md", "yaml")
    assert config.AgentConfig.model_validate(yaml.safe_load(whole))
    rubrics = [Rubric.model_validate(yaml.safe_load(x)) for x in examples("rubrics.md", "yaml")]
    assert [len(rubric.dimensions) for rubric in rubrics] == [3, 4, 1]
    assert Golden.model_validate(yaml.safe_load(*examples("golden.md", "yaml")))
    exec(*examples("gate.md", "python"))
    for example in map(yaml.safe_load, examples("conversations.md", "yaml")):
        assert Rubric(**example) if "dimensions" in example else Runner(**example["runner"])
    for page in (
        "tutorial",
        "edits",
        "traces",
        "runners",
        "models",
        "triage",
        "operating",
        "results",
    ):
        for example in examples(f"{page}.md", "yaml"):
            assert config.AgentConfig(name="a", **yaml.safe_load(example))


def test_every_setting_is_in_the_reference():
    page = (ROOT / "docs/reference.md").read_text()
    models = [Settings]
    for model in models:
        models += model.__subclasses__()
    ours = [model for model in models if model.__module__.startswith("rsi_pipeline.")]
    keys = {key for model in ours for key in model.model_fields}
    assert {key for key in keys if not re.search(rf"[`.{{ \n]{key}[`:,}}]", page)} == set()


def test_the_examples_of_the_three_seams_work(hook, monkeypatch):
    names = {"__name__": __name__}
    exec("\n".join(examples("architecture.md", "python")), names)

    target = Target(name="brief", description="Be brief.")
    assert names["Length"](most_words=2).grade(trace(output="One two three"), target)[0] == 0

    brief = SimpleNamespace(dimension=target, is_first=True, rule=str)
    ((line,),) = [draft.lines for draft in names["drafts"](brief)]
    assert line().endswith("Be brief.")

    pages = iter([{"rows": ["a"], "next": 1}, {"rows": []}])
    monkeypatch.setattr(hook, "respond", lambda *_: (200, next(pages)))
    monkeypatch.setenv("ACME_TOKEN", "a token")
    assert list(names["pages"](hook.url, {}, 1)) == [(["a"], {"after": 1})]
