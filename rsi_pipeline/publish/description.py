from rsi_pipeline import markdown
from rsi_pipeline.publish.host import Submission
from rsi_pipeline.records import Candidate, Cost, Verdict


def submission_for(agent: str, candidate: Candidate, verdict: Verdict, cost: Cost) -> Submission:
    if not (verdict.accepted and verdict.gain):
        raise ValueError("only an accepted candidate is proposed")
    aim = ", ".join(candidate.aim)
    return Submission(
        candidate=candidate,
        branch=f"rsi/{agent}/{candidate.id}",
        title=f"Improve the {agent} prompt: {verdict.gain.mean * 100:+.0f} points on {aim}"[:250],
        description=markdown.render("proposal", candidate=candidate, verdict=verdict, cost=cost),
    )
