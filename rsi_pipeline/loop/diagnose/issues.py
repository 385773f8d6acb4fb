"""Which diagnoses may share an issue, and what an issue's id is made from."""

from collections import Counter
from collections.abc import Mapping

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import MENDABLE, Cause, Diagnosis, Issue
from rsi_pipeline.loop.judge.rubric import Rubric

Family = tuple[str | None, ...]
OTHER = "Other mistakes"
OWN_SHARE = 1 / 3  # of an issue's diagnoses that are mendable, for it to be mendable


def family(item: Diagnosis | Issue) -> Family:
    """What an id is made from. L2 wavers between `prompt` and `model`, so those are one."""
    cause = "mendable" if item.cause in MENDABLE else item.cause
    return item.dimension, cause, *filter(None, [item.component])


def list_of(diagnosis: Diagnosis, rubric: Rubric) -> tuple[str, bool]:
    """Which of a dimension's lists it is on: its component, and whether a regrade cleared it.

    Not its cause, since L2 names several for one mistake, and each would make an issue of it.
    """
    regrade = diagnosis.regrade
    return diagnosis.component, regrade is not None and not rubric.is_low(regrade)


def issue_id(agent: str, item: Diagnosis | Issue, key: str) -> str:
    return digest(agent, family(item), key, length=10)


def cause_of(causes: Mapping[Cause, int]) -> Cause:
    """The commonest, with the benefit of the doubt for those that an edit can be tried on."""
    own = [cause for cause in causes if cause in MENDABLE]
    is_own = sum(causes[cause] for cause in own) >= OWN_SHARE * sum(causes.values())
    return max(own if is_own else causes, key=causes.__getitem__)


def new_issue(agent: str, members: list[Diagnosis], title: str, summary: str, key: str) -> Issue:
    cause = cause_of(Counter(each.cause for each in members if each.cause))
    return Issue(
        id=issue_id(agent, members[0].but(cause=cause), key),
        dimension=members[0].dimension,
        cause=cause,
        component=members[0].component,
        title=title,
        summary=summary,
    )


def other_issue(agent: str, member: Diagnosis) -> Issue:
    """Holds a dimension's diagnoses that fit no issue, until enough of them are alike."""
    about = [member.but(cause="model")]
    return new_issue(agent, about, OTHER, OTHER, f"the rest: {OTHER}").but(is_other=True)
