"""What GitHub and GitLab share. Each step first looks for what an earlier try left behind."""

import base64
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config import Repository
from rsi_pipeline.core.records import Proposal
from rsi_pipeline.loop.publish.hosts.host import Draft, Submission


@dataclass(frozen=True)
class Forge(ABC):
    repository: Repository
    path: str

    @cached_property
    def base(self) -> str:
        return self.repository.base or self._call("GET", "")["default_branch"]

    def baseline(self) -> str:
        return text_of(self._file(self.base))

    def propose(self, submission: Submission) -> Proposal:
        if opened := self._find(submission.branch):
            return opened
        return self._open(submission) if self._commit(submission) else Proposal(state="stale")

    def _open(self, change: Draft, **more: Any) -> Proposal:
        try:
            return self._post(change, **more)
        except RsiError:
            if opened := self._find(change.branch):  # it was made, and the reply was lost
                return opened
            raise

    @abstractmethod
    def _file(self, ref: str) -> Any: ...

    @abstractmethod
    def _find(self, branch: str) -> Proposal | None: ...

    @abstractmethod
    def _commit(self, submission: Submission) -> bool:
        """Puts the edit on its branch. False if the base branch's file has changed."""

    @abstractmethod
    def _post(self, change: Draft, **more: Any) -> Proposal: ...

    @abstractmethod
    def _call(self, method: str, route: str, allow: int | None = None, **options: Any) -> Any: ...


def text_of(file: Any) -> str:
    return base64.b64decode(file["content"]).decode()
