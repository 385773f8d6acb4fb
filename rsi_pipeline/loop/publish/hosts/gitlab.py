"""A proposal as a GitLab merge request."""

import base64
import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.forge import Forge, text_of
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote, Submission

LONGEST_DESCRIPTION = 1_000_000
STATES: dict[str, ProposalState] = {"merged": "merged", "closed": "closed"}


class GitLab(Forge):
    def state(self, candidate: Candidate | None, proposal: Proposal) -> ProposalState:
        return _proposal(self._call("GET", f"merge_requests/{proposal.number}")).state

    def remote(self) -> Remote:
        token = secret("GitLab", self.repository.token_variable)
        return Remote.with_token(self._call("GET", "")["http_url_to_repo"], "oauth2", token)

    def open_draft(self, draft: Draft) -> Proposal:
        return self._find(draft.branch) or self._open(replace(draft, title=f"Draft: {draft.title}"))

    def _commit(self, submission: Submission) -> bool:
        branch, files = submission.branch, submission.files(self.path)
        on_base = {file.path: self._file(file.path, self.base) for file in files}
        if any(text_of(on_base[file.path]) != file.before for file in files):
            return False
        for path, _, text in (file for file in files if file.before != file.after):
            on_branch = self._file(path, branch, allow=404)
            if not on_branch or text_of(on_branch) != text:
                commit = {
                    "branch": branch,
                    "commit_message": submission.title,
                    "content": base64.b64encode(text.encode()).decode(),
                    "encoding": "base64",
                    "last_commit_id": (on_branch or on_base[path])["last_commit_id"],
                }
                start = {} if on_branch else {"start_branch": self.base}
                self._call("PUT", _route(path), json=commit | start)
        return True

    def _post(self, change: Draft, **more: Any) -> Proposal:
        request = {"source_branch": change.branch, "target_branch": self.base}
        request |= {"title": change.title, "description": _inert(change.description)}
        return _proposal(self._call("POST", "merge_requests", json=request | more))

    def _find(self, branch: str) -> Proposal | None:
        query = {"source_branch": branch, "state": "all"}
        found = self._call("GET", "merge_requests", params=query)
        own = (r for r in found if r.get("source_project_id") == r.get("target_project_id"))
        return next(map(_proposal, own), None)  # a fork may have a branch of the same name

    def _file(self, path: str, ref: str, allow: int | None = None) -> Any:
        return self._call("GET", _route(path), allow, params={"ref": ref})

    def _comments(self, number: int) -> str:
        return f"merge_requests/{number}/notes"

    def _write_comment(self, number: int, earlier: int | None, body: str) -> None:
        route = self._comments(number) + (f"/{earlier}" if earlier else "")
        self._call("PUT" if earlier else "POST", route, json={"body": _inert(body)})

    def _me(self) -> str:
        return self._api(of_repository=False).call("GET", "user")["username"]

    def _author(self, comment: Any) -> str:
        return comment["author"]["username"]

    def _api(self, *, of_repository: bool = True) -> Api:
        settings = self.repository
        token = secret("GitLab", variable := settings.token_variable)
        root = (settings.api_url or "https://gitlab.com/api/v4").rstrip("/")
        url = f"{root}/projects/{quote(str(settings.gitlab), safe='')}"
        advice = f"Check `repository` in agent.yaml, and that {variable} has the scope `api`."
        return Api(
            "GitLab", url if of_repository else root, {"PRIVATE-TOKEN": token}, token, advice
        )


def _route(path: str) -> str:
    return f"repository/files/{quote(path, safe='')}"


def _inert(text: str) -> str:
    """GitLab runs a line such as `/merge` as a command."""
    return re.sub(r"(?m)^(?=/)", " ", text[:LONGEST_DESCRIPTION])


def _proposal(request: Any) -> Proposal:
    return Proposal(
        state=STATES.get(request["state"], "open"),
        branch=request["source_branch"],
        location=request["web_url"],
        number=request["iid"],
    )
