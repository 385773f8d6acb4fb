"""A new kind of edit needs one function and one entry in the list."""

from pathlib import Path

import pytest

from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.loop.optimize.edits import KINDS
from rsi_pipeline.loop.optimize.edits.kind import Draft
from rsi_pipeline_tests.support.endpoint import RULES
from rsi_pipeline_tests.support.shop import git, row

STALE = "Send refund requests to general."
PROMPT = f"Choose the queue.\n\n- {STALE}\n- Be brief.\n\nMessage: {{message}}\n"


def replacements(brief):
    """Replaces a line that the prompt's author wrote."""
    texts = ["Use {other}.", "Be calm.", RULES["refund"]]
    return [Draft([lambda text=text: brief.rule(text, replaces=STALE)]) for text in texts]


@pytest.fixture
def new_kind():
    KINDS.append(replacements)
    yield
    KINDS.remove(replacements)


def test_a_new_kind_is_guarded_raced_gated_proposed_and_reverted(shop, endpoint, new_kind):
    endpoint.script["propose"] = lambda _: {"instruction": "Be polite."}
    (shop.folder / "prompt.md").write_text(PROMPT)
    shop.use_git()
    shop.log(row(n, prompt=PROMPT, ago=2) | {"prompt": PROMPT} for n in range(120))
    trial = shop.propose()
    with shop.session() as session:
        refused, *raced = session.store.rounds.latest().attempts
    assert (refused.outcome, "adds {other}" in refused.detail) == ("refused", True)
    outcomes = {attempt.text: attempt.outcome for attempt in raced}
    assert outcomes == {"Be polite.": "lost", "Be calm.": "lost", RULES["refund"]: "kept"}
    assert raced[-1].detail.endswith(" on dev")
    assert trial.verdict.accepted
    edited = trial.candidate.prompt
    assert rules_in(edited) == [RULES["refund"], "Be brief."]
    assert f"-- {STALE}\n+- {RULES['refund']}" in Path(trial.proposal.location).read_text()

    git(shop.folder, "merge", trial.proposal.branch)
    fallen = {"prompt": edited, "output": {"queue": "general"}}
    shop.log(row(n, ago=0) | fallen for n in range(120, 240))
    (shop.folder / "prompt.md").write_text("Hello. " + edited)
    git(shop.folder, "commit", "-am", "Greet")
    revert = shop.round()[1].candidate
    assert (revert.reverts, revert.prompt) == (trial.candidate.id, "Hello. " + PROMPT)
