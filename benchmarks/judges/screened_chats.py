"""How well the screen ranks real conversations: GPT-4o's on tau-bench's airline tasks."""

import json
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from benchmarks.judges.bench import share, table
from rsi_pipeline.loop.ingest.readers.files import read_files
from rsi_pipeline.loop.screen.classifier import TOP, Sketch, features, risks
from rsi_pipeline.models.embeddings import Embedder

FOLDS = 10


def report(file: Path) -> str:
    runs, (traces, _) = json.loads(file.read_bytes()), read_files([file], {})
    failed = np.array([run["reward"] < 1 for run, _ in zip(runs, traces, strict=True)])
    sketches, embed = [Sketch.of(trace) for trace in traces], Embedder(None)
    risk = np.zeros(len(runs))
    # A task's four trials are alike, so they stay on one side.
    for learnt, hidden in GroupKFold(FOLDS).split(runs, groups=[run["task_id"] for run in runs]):
        rows = features(embed, [sketches[n] for n in [*learnt, *hidden]], len(learnt))
        risk[hidden] = risks(rows, failed[learnt].tolist(), np.ones(len(learnt)))[len(learnt) :]
    top = np.argsort(-risk)[: round(TOP * len(runs))]
    row = [share(failed), share(failed[top]), f"{roc_auc_score(failed, risk):.2f}"]
    return table(["Failed", "Of the riskiest tenth", "Area under the ROC curve"], [row])
