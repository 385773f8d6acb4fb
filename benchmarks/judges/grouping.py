"""Groups the failure reasons that people wrote, and compares the groups with their categories."""

import json
from pathlib import Path

import dspy
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_mutual_info_score, homogeneity_score

from benchmarks.judges.bench import Bench, table
from benchmarks.judges.planted import RUBRIC
from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.words import words
from rsi_pipeline.core.records import Diagnosis
from rsi_pipeline.loop.diagnose.causes import AS_A_RULE
from rsi_pipeline.loop.diagnose.grouping import Labeller
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.session import Session

CUTS = (0.85, 0.55, 0.4)


class Restate(dspy.Signature):
    """An agent's output was marked down. Find out why."""

    finding: str = dspy.InputField()
    mistake: str = dspy.OutputField(desc=AS_A_RULE)


def report(bench: Bench, data: Path) -> str:
    runs = json.loads((data / "magentic_one_ground_truth.json").read_bytes())
    failures = [failure for run in runs for failure in run["failures"]]
    distinct = list({words(f["step_reason"]): f for f in reversed(failures)}.values())
    reasons = [failure["step_reason"] for failure in distinct]
    categories = [failure["failure_category"] for failure in distinct]
    with bench.session("grouping", RUBRIC) as session:
        # In a run, what is grouped is L2's general rule, and not an account of the one case.
        rules = session.gateway.map(lambda reason: _restate(session, reason), reasons, "Restating")
        rows = [
            [form, name, len(set(groups))]
            + [
                f"{f(categories, groups):.2f}"
                for f in (adjusted_mutual_info_score, homogeneity_score)
            ]
            for form, texts in {"As written": reasons, "Restated": rules}.items()
            for name, groups in _groupings(session, texts, len(set(categories))).items()
        ]
    header = ["Reasons", "Grouping", "Groups", "Adjusted mutual information", "Homogeneity"]
    return f"{len(reasons)} reasons in {len(set(categories))} categories.\n\n{table(header, rows)}"


def _restate(session: Session, reason: str) -> str:
    try:
        return ask(session.gateway, "l2", Restate, {"finding": reason})["mistake"]
    except BadReply:
        return reason


def _groupings(session: Session, texts: list[str], categories: int) -> dict[str, list]:
    diagnoses = [
        Diagnosis(trace_id=str(n), dimension="task", judge="", cause="model", sentence=text)
        for n, text in enumerate(texts)
    ]
    labels = Labeller(session.gateway, "grouping").label(diagnoses, [])

    def clusters(number: int | None = None, cosine: float | None = None) -> list[int]:
        gap = None if cosine is None else 1 - cosine
        return AgglomerativeClustering(
            number, metric="cosine", linkage="average", distance_threshold=gap
        ).fit_predict(session.gateway.embed(texts))

    return {
        "rsi-pipeline": [labels[text].id for text in texts],
        **{f"Embeddings, cut at cosine {cut}": clusters(cosine=cut) for cut in CUTS},
        "Embeddings, told the number of categories": clusters(categories),
    }
