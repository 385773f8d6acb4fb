"""Groups the diagnoses whose fault a grader in code has named. No model is asked."""

from collections import Counter
from datetime import date
from statistics import mode

from more_itertools import map_reduce

from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.decisions import LONGEST_TITLE
from rsi_pipeline.core.records import MENDABLE, Diagnosis, Issue
from rsi_pipeline.loop.diagnose.issues import family, issue_id, new_issue
from rsi_pipeline.loop.judge.graders.base import Grader
from rsi_pipeline.store import Store

KEY = "fault: "  # before the title, in what an issue's id is made from
RECENT = 500  # diagnoses of the dimension
LEAST_SUBJECTS, LEAST_SHARE = 3, 0.1  # for a narrow fault to be an issue of its own


def label_by_grader(
    store: Store,
    grader: Grader,
    offered: str,
    diagnoses: list[Diagnosis],
    known: list[Issue],
    latest: list[tuple[date, str, Diagnosis]],
) -> dict[str, Issue]:
    """The issue of each trace whose note names its fault. The diagnoses share a `family`."""
    first = diagnoses[0]
    if first.cause not in MENDABLE:  # the note says what the agent did, and it is not to blame
        return {}
    recent = [(subject, each) for _, subject, each in latest if family(each) == family(first)]
    ids = [each.trace_id for each in diagnoses] + [each.trace_id for _, each in recent]
    faults = {
        score.trace_id: [one_line(t, LONGEST_TITLE) for t in grader.faults(score.note, offered)]
        for score in store.findings.scores_of(ids)
        if score.dimension == first.dimension
    }
    seen = {(title, subject) for subject, each in recent for title in faults[each.trace_id]}
    subjects = Counter(title for title, _ in seen)
    least = max(LEAST_SUBJECTS, LEAST_SHARE * len({subject for subject, _ in recent}))
    own = {i.title: i for i in known if i.id == issue_id(store.name, i, KEY + i.title)}

    def title_of(diagnosis: Diagnosis) -> str:
        *narrow, broad = faults[diagnosis.trace_id] or [""]
        common = [title for title in narrow if title in own or subjects[title] >= least]
        return max(common, key=lambda title: subjects[title], default=broad)

    earlier = map_reduce((d for _, d in recent if d.issue_id), lambda d: d.issue_id, title_of, mode)
    sizes, labels = Counter(each.issue_id for _, each in recent), dict[str, Issue]()
    for title, members in map_reduce(diagnoses, title_of).items():
        if title:
            # An issue that a model made of this fault goes on, with what people decided on it.
            same = [i for i in known if earlier.get(i.id) == title and i.title not in own]
            issue = own.get(title) or max(same, key=lambda i: sizes[i.id], default=None)
            summary = mode(sorted(member.sentence for member in members))
            issue = issue or new_issue(store.name, members, title, summary, KEY + title)
            labels |= {member.trace_id: issue for member in members}
    return labels
