"""Finds people's work on a dimension that the rubric no longer has."""

from collections import Counter, defaultdict
from collections.abc import Collection

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count, one_line
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.store import Store

DROPPED = "dropped dimensions"  # how much work each one had when a person dropped it


def why_held(rubric: Rubric, store: Store) -> str | None:
    """Rounds wait, since an edit could break the dimension's cases or ignore its reviews."""
    dropped = store.marks.get(DROPPED) or {}
    told = [
        f"The rubric no longer has {name}, which has "
        f"{', '.join(count(n, kind) for kind, n in work.items())}. If it has a new name, run "
        f"`rsi rename DIR --dimension {name} NEW`. If not, run `rsi rename DIR --drop {name}`."
        for name, work in _work(rubric, store).items()
        if work.total() > dropped.get(name, 0)
    ]
    return " ".join([*told, "No edit is sought or proposed until then."]) if told else None


def drop(rubric: Rubric, store: Store, name: str) -> dict[str, int]:
    """Lets rounds go on. The work is kept, and counts again if the dimension comes back."""
    require_gone(rubric, name, work := _work(rubric, store))
    store.marks.set(DROPPED, (store.marks.get(DROPPED) or {}) | {name: work[name].total()})
    return work[name]


def require_gone(rubric: Rubric, name: str, stored: Collection[str]) -> None:
    names = rubric.names()
    if name in names:
        raise RsiError(f"The rubric still has {name}. Change the rubric first.")
    if name not in stored:
        gone = ", ".join(sorted({*stored} - {*names})) or "none"
        raise RsiError(f"Nothing is kept under {one_line(name)}. Former dimensions: {gone}.")


def _work(rubric: Rubric, store: Store) -> dict[str, Counter[str]]:
    decided = {made.issue_id for made in store.findings.decisions() if made.dismissed}
    kinds = {
        "regression case": [case.dimension for case in store.cases.all() if not case.retired],
        "review": [review.dimension for review in store.reviews.all()],
        "dismissed issue": [i.dimension for i in store.findings.issues() if i.id in decided],
    }
    found, names = defaultdict[str, Counter[str]](Counter), rubric.names()
    for kind, dimensions in kinds.items():
        for name in dimensions:
            if name not in names:
                found[name][kind] += 1
    return dict(found)
