import re

import yaml

from rsi_pipeline import config
from rsi_pipeline.config.settings import Settings, Shorthand
from rsi_pipeline.config.triage import Handler
from rsi_pipeline.golden.settings import Golden
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline_tests.conftest import ROOT


def examples(page, language):
    found = re.findall(f"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())
    assert found, page
    return found


def test_the_examples_in_the_docs_work():
    (whole,) = examples("reference.md", "yaml")
    assert config.AgentConfig.model_validate(yaml.safe_load(whole))
    rubrics = [Rubric.model_validate(yaml.safe_load(x)) for x in examples("rubrics.md", "yaml")]
    assert [len(rubric.dimensions) for rubric in rubrics] == [3, 4]
    assert Golden.model_validate(yaml.safe_load(*examples("golden.md", "yaml")))
    exec(*examples("gate.md", "python"))
    for page in ("tutorial", "traces", "runners", "models", "triage", "operating", "results"):
        for example in examples(f"{page}.md", "yaml"):
            assert config.AgentConfig(name="a", **yaml.safe_load(example))


def test_every_setting_is_in_the_reference():
    page = (ROOT / "docs/reference.md").read_text()
    keys = {
        key
        for model in (
            config.AgentConfig,
            *Settings.__subclasses__(),
            *Shorthand.__subclasses__(),
            *Handler.__subclasses__(),
        )
        for key in model.model_fields
    }
    assert {key for key in keys if not re.search(rf"[`.{{ \n]{key}[`:,}}]", page)} == set()
