"""What people did with issues. Diagnoses keep their own labels, so all of it can be undone."""

from collections.abc import Iterable

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, one_line
from rsi_pipeline.core.records import Decision, Issue

LONGEST_TITLE = 120


class Decisions:
    def __init__(self, issues: Iterable[Issue], made: Iterable[Decision]) -> None:
        self._issues = {issue.id: issue for issue in issues}
        self._made = {decision.issue_id: decision for decision in made}

    def of(self, issue_id: str) -> Decision:
        return self._made.get(issue_id) or Decision(issue_id=issue_id)

    def root(self, issue_id: str) -> str:
        """The issue that stands for this one, after any merges."""
        while (made := self._made.get(issue_id)) and made.merged_into:
            issue_id = made.merged_into
        return issue_id

    def is_dismissed(self, issue_id: str) -> bool:
        return self.of(self.root(issue_id)).dismissed

    def issue(self, issue_id: str) -> Issue:
        if (issue := self._issues.get(issue_id)) is None:
            raise RsiError(f"No issue has the id {one_line(issue_id)}. `rsi issues` lists them.")
        return issue.but(title=self.of(issue_id).title or issue.title)

    def roots(self) -> list[Issue]:
        return [self.issue(name) for name in self._issues if self.root(name) == name]

    def merged_into(self, issue_id: str) -> list[Issue]:
        others = (name for name in self._issues if name != issue_id)
        return [self.issue(name) for name in others if self.root(name) == issue_id]

    def renamed(self, issue_id: str, title: str) -> Decision:
        if not 0 < len(title.strip()) <= LONGEST_TITLE:
            raise RsiError(f"A title takes 1 to {LONGEST_TITLE} characters.")
        return self.of(self.issue(issue_id).id).but(title=one_line(title))

    def merged(self, issue_id: str, into: str) -> Decision:
        issue, other = self.issue(self.root(issue_id)), self.issue(self.root(into))
        if issue.id == other.id:
            raise RsiError("These are one issue already. Choose another to merge it into.")
        if issue.dimension != other.dimension:
            raise RsiError(
                f"One issue is on {issue.dimension}, and the other on {other.dimension}. "
                "An edit is tested on its issue's dimension, so merge within a dimension."
            )
        if issue.component != other.component:
            raise RsiError("The issues lie in two components, and an edit changes only one.")
        return self.of(self._unmerged(issue_id).id).but(merged_into=other.id, dismissed=False)

    def dismissed(self, issue_id: str) -> Decision:
        return self.of(self._unmerged(issue_id).id).but(dismissed=True)

    def restored(self, issue_id: str) -> Decision:
        return self.of(self.issue(issue_id).id).but(merged_into=None, dismissed=False)

    def version(self, issue_id: str) -> str:
        """A digest of the decisions about this issue and about those merged with it."""
        root = self.root(issue_id)
        names = sorted([root, *(issue.id for issue in self.merged_into(root))])
        return digest([self.of(name).model_dump(mode="json") for name in names])

    def _unmerged(self, issue_id: str) -> Issue:
        """Refuses a merged issue, since the decision would apply to the issue that took it in."""
        if (root := self.root(issue_id)) != issue_id:
            raise RsiError(
                f'Nothing was changed: that issue has been merged into "{self.issue(root).title}" '
                f"({root}). Decide on that one, or separate them first."
            )
        return self.issue(issue_id)
