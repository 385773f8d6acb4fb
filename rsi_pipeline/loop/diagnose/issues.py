"""Which diagnoses may share an issue, and what an issue's id is made from."""

from collections import Counter
from collections.abc import Callable, Mapping

from rsi_pipeline._util.text import digest
from rsi_pipeline.core.records import MENDABLE, Cause, Diagnosis, Issue
from rsi_pipeline.loop.judge.rubric import Rubric

Family = tuple[str | None, ...]
OTHER = "Other mistakes"
STRAY_SHARE = 0.25
OWN_SHARE = 1 / 3  # of an issue's diagnoses that are mendable, for it to be mendable


def family(item: Diagnosis | Issue) -> Family:
    """L2 calls one problem `prompt` on one trace and `model` on the next, so those go together."""
    cause = "mendable" if item.cause in MENDABLE else item.cause
    return item.dimension, cause, *filter(None, [item.component])


def grouped_with(recent: list[Diagnosis], rubric: Rubric) -> Callable[[Diagnosis], Family]:
    """The family that a diagnosis is grouped with, given its dimension's recent ones.

    L2 sometimes names another cause for the agent's own mistake, which would make a second issue
    of it. So a cause that is rare is grouped with the mendable ones.
    """
    sizes = Counter(map(family, recent))

    def key(each: Diagnosis) -> Family:
        own, host = family(each), family(each.but(cause="prompt"))
        was_cleared = each.regrade is not None and not rubric.is_low(each.regrade)
        return host if sizes[own] < STRAY_SHARE * sizes[host] and not was_cleared else own

    return key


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
