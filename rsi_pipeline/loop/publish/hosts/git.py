"""A proposal as a branch in any git repository. All work happens in a bare copy of our own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.git import git
from rsi_pipeline._util.locks import exclusively
from rsi_pipeline._util.words import bare_words, folded
from rsi_pipeline.config import Repository
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote, Submission, holds_edit


@dataclass(frozen=True)
class Git:
    url: str
    repository: Repository
    path: str
    copy: Path
    proposals: Path

    @cached_property
    def base(self) -> str:
        if self.repository.base:
            return self.repository.base
        listed = git(Path(), "ls-remote", "--symref", "--", self.url) or ""
        branches = re.findall(r"^\w+\trefs/heads/(.+)", listed, re.MULTILINE)
        # In a checkout, HEAD is only the branch that someone is working on.
        is_checkout = Path(self.url).name == ".git"
        head = "refs/remotes/origin/" if is_checkout else "refs/heads/"
        named = re.findall(rf"^ref: {head}(\S+)\t\S*HEAD$", listed, re.MULTILINE)
        own = [name for name in branches if not name.startswith(self.repository.branch_prefix)]
        for name in (*named, "main", "master", *(own if len(own) == 1 else ())):
            if name in branches:
                return name
        raise RsiError(f"{self.url} has no default branch. Commit to one, or set repository.base.")

    def baseline(self) -> str:
        with self._fetched():
            return self._text(self.path)

    def propose(self, submission: Submission) -> Proposal:
        branch = f"refs/heads/{submission.branch}"
        with self._fetched(submission.branch):
            if not self._exists(branch):
                if any(self._text(f.path) != f.before for f in submission.files(self.path)):
                    return Proposal(state="stale")
                self._git("push", "--quiet", "--", self.url, f"{self._commit(submission)}:{branch}")
        return self.open_draft(submission)

    def state(self, candidate: Candidate | None, proposal: Proposal) -> ProposalState:
        """A coding agent's fix has no candidate, and its commit's message names the branch."""
        mark = candidate.id if candidate else proposal.branch
        with self._fetched(str(proposal.branch)):
            # Our commit's message shows a merge even where a reviewer reworded the rule.
            landed = self._git("log", "-1", "--format=%H", "-F", f"--grep={mark}", self._base)
            if landed or (candidate and holds_edit(self._text(self.path), candidate)):
                return "merged"
            if self._exists(f"refs/heads/{proposal.branch}"):
                return "open"
            is_reworded = candidate and _holds_rewording(self._text(self.path), candidate)
            return "merged" if is_reworded else "closed"

    def remote(self) -> Remote:
        return Remote(self.url)

    def open_draft(self, draft: Draft) -> Proposal:
        path = draft.write_description(self.proposals)
        return Proposal(state="open", branch=draft.branch, location=str(path))

    @property
    def _base(self) -> str:
        return f"refs/heads/{self.base}"

    @contextmanager
    def _fetched(self, *proposals: str) -> Iterator[None]:
        self.copy.mkdir(parents=True, exist_ok=True)
        with exclusively(self.copy.with_suffix(".lock"), "the repository"):
            self._git("init", "--quiet", "--bare")
            # The proposals' branches are patterns, so that the fetch does not fail if one is gone.
            names = [self._base, *(f"refs/heads/{name}*" for name in proposals)]
            branches = [f"+{name}:{name}" for name in names]
            self._git("fetch", "--quiet", "--prune", "--no-tags", "--", self.url, *branches)
            yield

    def _text(self, path: str) -> str:
        if not self._exists(f"{self._base}:{path}"):
            raise RsiError(
                f"{path} is not on the branch {self.base} of {self.url}. "
                "Commit it there, or set repository.path (for the rubric, rubric_path)."
            )
        return self._git("cat-file", "blob", f"{self._base}:{path}")

    def _commit(self, submission: Submission) -> str:
        self._git("read-tree", self._base)
        for path, _, text in submission.files(self.path):
            mode = self._git("ls-tree", self._base, "--", path).split()[0]
            blob = self._git("hash-object", "-w", "--stdin", stdin=text).strip()
            self._git("update-index", "--add", "--cacheinfo", mode, blob, path)
        tree = self._git("write-tree").strip()
        message = f"{submission.title}\n\nCandidate: {submission.candidate.id}\n"
        return self._git("commit-tree", tree, "-p", self._base, stdin=message).strip()

    def _exists(self, name: str) -> bool:
        return git(self.copy, "cat-file", "-e", name, check=False) is not None

    def _git(self, *arguments: str, stdin: str = "") -> str:
        return git(self.copy, *arguments, stdin=stdin) or ""


def _holds_rewording(prompt: str, candidate: Candidate) -> bool:
    """Whether a line that is new since the baseline has most of the words of one of the rules."""
    new = set(prompt.splitlines()) - set(candidate.baseline.splitlines())
    lines = [set(bare_words(folded(line))) for line in new]
    rules = [set(bare_words(folded(rule.text))) for rule in candidate.rules if rule.text]
    return any(2 * len(rule & line) > len(rule) for rule in rules for line in lines)
