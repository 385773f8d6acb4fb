import json

import pytest
import yaml

from rsi_pipeline.config import ROLES
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core import weeks
from rsi_pipeline.core.edits import without_edits
from rsi_pipeline.core.prompts import parted
from rsi_pipeline.core.records import Part, Trace
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.diagnose import scorecard
from rsi_pipeline.loop.ingest.inputs import waiting_inputs
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.onboarding import starter
from rsi_pipeline.session import Session
from rsi_pipeline_tests.support.shop import Shop, git

PLANTED, MEND = "Keep the list short.", "Keep all that you were given."
DAMAGED = {"intake": "preferences", "sourcing": "search_coverage", "evaluation": "all_assessed"}


def agent(request):
    """Each component does right, unless its prompt holds the planted line and not the mend."""
    system, given = (
        request.body["messages"][0]["content"],
        json.loads(request.body["messages"][1]["content"]),
    )
    kept = slice(1 if PLANTED in system and MEND not in system else None)
    if "remembered" in given:
        return {"qualifications": ["the role's skills", *given["remembered"]][kept]}
    if "profile" in given:
        found = [
            {"qualification": q, "citation": "Works as", "met": True}
            for q in given["qualifications"]
        ]
        return {"findings": found[kept]}
    if "qualifications" in given:
        return {"searches": given["qualifications"][kept]}
    tasks = {"Wr": "define", "Wh": "define", "Fi": "search", "I ": "search"}
    return {"task": tasks.get(given["request"][:2], "assess")}


class Hiring(Shop):
    def __init__(self, folder, endpoint):
        starter.start(folder, "hiring_assistant")
        self.folder, self.config = folder, yaml.safe_load((folder / "agent.yaml").read_text())
        models = {role: {"name": role, "api_base": endpoint.url} for role in ROLES}
        search = {"issues": 1, "wordings": 1, "train_rows": 4, "dev_rows": 6}
        self.configure(
            models=models, runner={"concurrency": 2}, search=search, gate={"min_pairs": 12}
        )
        self.rubric(
            *(
                d.model_dump(exclude_defaults=True)
                for d in load_agent(folder).rubric.dimensions
                if d.check
            )
        )
        inputs = folder / "inputs.jsonl"
        inputs.write_text("".join(inputs.read_text().splitlines(keepends=True)[-80:]))
        endpoint.script |= {
            "agent": agent,
            "diagnose": lambda r: {
                "quotation": "the role's skills",
                "mistake": "It drops items.",
                "cause": "prompt",
            },
            "propose": lambda _: {"instruction": MEND},
        }

    def plant(self, component):
        file = self.folder / "prompts.yaml"
        file.write_text(
            file.read_text().replace(f"{component}: |\n", f"{component}: |\n  {PLANTED}\n")
        )
        git(self.folder, "commit", "-am", "Plant a fault")

    def observe(self):
        with self.session() as session:
            loop.ingest(
                session,
                sorted(set(map(weeks.week_due, waiting_inputs(session.agent, session.store)))),
            )
        super().observe()


@pytest.fixture
def hiring(tmp_path, endpoint):
    return Hiring(tmp_path / "hiring", endpoint)


@pytest.mark.parametrize("component", DAMAGED)
def test_a_fault_planted_in_one_prompt_is_traced_to_that_component(hiring, endpoint, component):
    hiring.plant(component)
    hiring.observe()
    with hiring.session() as session:
        issues = scorecard.scorecard_of(session.agent, session.store).issues
    assert {issue.component for issue in issues} == {component}
    inherited = {"remembers_recruiter"} if component == "intake" else set()
    assert {issue.dimension for issue in issues} == {DAMAGED[component]} | inherited
    assert all(r.fields["agent_prompt"].startswith(PLANTED) for r in endpoint.made("diagnose"))


def test_a_component_that_never_runs_is_unproven_and_not_blamed(hiring, endpoint, rsi):
    endpoint.script["agent"] = lambda r: {"task": "search"} if "You route" in r.text else agent(r)
    checkup = rsi("check", hiring.folder, "--json").json
    assert set(checkup["runner"]) == {"supervisor", "intake", "sourcing"}
    assert "evaluation ran on none" in str(checkup["warnings"])


def test_the_edit_goes_to_that_prompt_alone_and_the_gate_runs_the_whole_agent(hiring, rsi):
    hiring.plant("intake")
    assert set(rsi("check", hiring.folder, "--json").json["runner"]) == set(
        hiring.config["components"]
    )
    trial = hiring.propose()
    assert {"search_coverage", "citations", "remembers_recruiter"} < trial.verdict.dimensions.keys()
    diff = git(hiring.folder, "diff", "-U0", "main", trial.proposal.branch).splitlines()
    assert [line for line in diff[5:] if line != "+"] == ["-  Keep the list short."]
    git(hiring.folder, "merge", trial.proposal.branch)
    with hiring.session() as session:
        proposals.refresh(session.agent, session.store, session.program)
        assert session.store.rounds.trial(trial.candidate.id).proposal.state == "merged"
        old, new = parted(trial.candidate.baseline), parted(session.program.baseline)
        assert [name for name in old if old[name] != new[name]] == ["intake"]
        changed = session.program.baseline.replace("keyword", "boolean")
    assert without_edits(changed, trial.candidate) == trial.candidate.baseline.replace(
        "keyword", "boolean"
    )


def test_l2_is_asked_where_no_components_own_dimension_fails(hiring, endpoint):
    hiring.plant("intake")
    hiring.rubric(load_agent(hiring.folder).rubric.dimensions[-1].model_dump(exclude_defaults=True))
    endpoint.script["blame"] = lambda r: {
        "reason": "It shows here.",
        "component": r.fields["parts"][1]["part"],
    }
    hiring.observe()
    with hiring.session() as session:
        assert [
            issue.component for issue in scorecard.scorecard_of(session.agent, session.store).issues
        ] == ["intake"]


def test_the_innermost_span_names_the_component_and_several_calls_are_judged_together(hiring):
    hiring.configure(
        components={"sourcing": {"prompt": "prompts.yaml#sourcing", "spans": ["Search Agent"]}}
    )
    calls = [
        Part(
            name="supervisor > search_agent > chat",
            input={"qualifications": [q]},
            output={"searches": ["Go"]},
        )
        for q in ("Go", "Rust")
    ]
    with Session(load_agent(hiring.folder)) as session:
        trace = Trace(id="t", subject="s", input={"remembered": []}, output="x", parts=calls)
        scores = session.judge.score_all(session.agent.with_components(trace))
    levels = {score.dimension: score.level for score in scores}
    assert (levels["search_coverage"], levels["preferences"]) == (2, None)
