"""Adds the rubric's own sentence. It costs nothing, and a model's paraphrase is often wrong."""

from rsi_pipeline._util.words import quotes
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft


def drafts(brief: Brief) -> list[Draft]:
    problem, dimension = brief.problem, brief.dimension
    text = " ".join(f"{dimension.name}: {dimension.description}".split())
    tried = not brief.is_first or problem.history.has_lost(text)
    # To follow its instructions is no instruction, and a judge is shown its rule already.
    if dimension.policy or problem.is_judge:
        return []
    if tried or problem.settings.wordings == 1 or quotes(brief.prompt, dimension.description):
        return []
    return [Draft([lambda: brief.rule(text)])]
