from typing import Any

from rsi_pipeline.core import markdown
from rsi_pipeline.core.prompts import alone
from rsi_pipeline.core.records import Candidate, Verdict
from rsi_pipeline.loop.publish.hosts.host import Submission


def submission_for(
    agent: str, branch: str, candidate: Candidate, verdict: Verdict, **more: Any
) -> Submission:
    """`more` is for the template: the cost, and the judges' agreement with people."""
    if not (verdict.accepted and verdict.gain):
        raise ValueError("only an accepted candidate is proposed")
    gain = f"{verdict.gain.mean * 100:+.0f} points"
    aim = ", ".join(candidate.aim)
    whose = f"{agent} {candidate.component}".strip()
    if candidate.reverts:
        page, title = "revert", f"Revert an edit to the {whose} prompt: quality fell in production"
    elif candidate.file == "rubric":
        page, title = "judge_proposal", f"Calibrate the {agent} judge: {gain} of agreement on {aim}"
    else:
        page, title = "proposal", f"Improve the {whose} prompt: {gain} on {aim}"
    return Submission(
        candidate=candidate,
        branch=branch,
        title=title[:250],
        description=markdown.render(page, candidate=alone(candidate), verdict=verdict, **more),
    )
