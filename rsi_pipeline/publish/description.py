from rsi_pipeline import markdown
from rsi_pipeline.publish.host import Submission
from rsi_pipeline.records import Candidate, Cost, Verdict


def submission_for(agent: str, candidate: Candidate, verdict: Verdict, cost: Cost) -> Submission:
    if not (verdict.accepted and verdict.gain):
        raise ValueError("only an accepted candidate is proposed")
    aim = ", ".join(candidate.aim)
    title = f"Improve the {agent} prompt: {verdict.gain.mean * 100:+.0f} points on {aim}"
    if candidate.reverts:
        title = f"Revert an edit to the {agent} prompt: quality fell in production"
    page = "revert" if candidate.reverts else "proposal"
    return Submission(
        candidate=candidate,
        branch=f"rsi/{agent}/{candidate.id}",
        title=title[:250],
        description=markdown.render(page, candidate=candidate, verdict=verdict, cost=cost),
    )
