"""What GitHub and GitLab share. Each step first looks for what an earlier try left behind."""

import base64
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import Api
from rsi_pipeline._util.text import digest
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
        return text_of(self._file(self.path, self.base))

    def propose(self, submission: Submission) -> Proposal:
        if opened := self._find(submission.branch):
            return opened
        return self._open(submission) if self._commit(submission) else Proposal(state="stale")

    def comment(self, number: int, key: str, text: str) -> None:
        """Keeps one comment for each `key`. Anyone can copy its mark, so the author counts too."""
        mark, me = f"<!-- rsi-pipeline {digest(key, length=12)} -->\n", self._me()
        route, body = self._comments(number), mark + text
        for page in count(1):
            if not (found := self._call("GET", route, params={"per_page": 100, "page": page})):
                return self._write_comment(number, None, body)
            for each in found:
                if self._author(each) == me and (each.get("body") or "").startswith(mark.strip()):
                    return self._write_comment(number, each["id"], body)

    def _open(self, change: Draft, **more: Any) -> Proposal:
        try:
            return self._post(change, **more)
        except RsiError:
            if opened := self._find(change.branch):  # it was made, and the reply was lost
                return opened
            raise

    @abstractmethod
    def _file(self, path: str, ref: str) -> Any: ...

    @abstractmethod
    def _find(self, branch: str) -> Proposal | None: ...

    @abstractmethod
    def _commit(self, submission: Submission) -> bool:
        """Puts the edit on its branch. False if the base branch's file has changed."""

    @abstractmethod
    def _post(self, change: Draft, **more: Any) -> Proposal: ...

    @abstractmethod
    def _comments(self, number: int) -> str:
        """The route of a pull request's comments."""

    @abstractmethod
    def _write_comment(self, number: int, earlier: int | None, body: str) -> None: ...

    @abstractmethod
    def _me(self) -> str: ...

    @abstractmethod
    def _author(self, comment: Any) -> str: ...

    @abstractmethod
    def _api(self, *, of_repository: bool = True) -> Api: ...

    def _call(self, method: str, route: str, allow: int | None = None, **options: Any) -> Any:
        return self._api().call(method, route, allow, **options)


def text_of(file: Any) -> str:
    return base64.b64decode(file["content"]).decode()
