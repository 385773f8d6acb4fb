"""A proposal as a GitHub pull request. Each step first looks at what an earlier try left."""

import base64
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline.config import Repository
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote, Submission

LONGEST_BODY = 65_536


@dataclass(frozen=True)
class GitHub:
    repository: Repository
    path: str

    @cached_property
    def base(self) -> str:
        return self.repository.base or self._call("GET", "")["default_branch"]

    def baseline(self) -> str:
        return self._file(self.base)[0]

    def propose(self, submission: Submission) -> Proposal:
        pull = self._pull_from(submission.branch) or self._open(submission)
        return _proposal(pull) if pull else Proposal(state="stale")

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        return self.state_of(proposal)

    def state_of(self, proposal: Proposal) -> ProposalState:
        return _proposal(self._call("GET", f"pulls/{proposal.number}")).state

    def remote(self) -> Remote:
        token = secret("GitHub", self.repository.token_variable)
        return Remote.with_token(self._call("GET", "")["clone_url"], "x-access-token", token)

    def open_draft(self, draft: Draft) -> Proposal:
        try:
            return _proposal(self._pull_from(draft.branch) or self._request(draft, draft=True))
        except RsiError as error:
            if "Draft pull requests are not supported" not in str(error):  # on some plans
                raise
            return _proposal(self._request(replace(draft, title=f"Draft: {draft.title}")))

    def _open(self, submission: Submission) -> Any:
        base, branch, candidate = self.base, submission.branch, submission.candidate
        head = self._call("GET", f"git/ref/heads/{quote(base)}")["object"]["sha"]
        if self._file(head)[0] != candidate.baseline:
            return None
        self._make_branch(branch, head)
        text, blob = self._file(branch)
        if text != candidate.prompt:
            content = base64.b64encode(candidate.prompt.encode()).decode()
            commit = {
                "message": submission.title,
                "content": content,
                "branch": branch,
                "sha": blob,
            }
            self._call("PUT", f"contents/{quote(self.path)}", json=commit)
        return self._request(submission)

    def _make_branch(self, branch: str, head: str) -> None:
        try:
            self._call("POST", "git/refs", json={"ref": f"refs/heads/{branch}", "sha": head})
        except RsiError as error:
            if self._call("GET", f"git/ref/heads/{quote(branch)}", allow=404):
                return  # an earlier try made it
            if "answered 422" not in str(error):
                raise
            raise RsiError(
                f"GitHub does not allow the branch {branch}, as a ruleset may decide. Set "
                "repository.branch_prefix to a start that the repository's rules allow."
            ) from None

    def _request(self, change: Draft, **more: Any) -> Any:
        branch, body = change.branch, change.description[:LONGEST_BODY]
        pull = {"title": change.title, "head": branch, "base": self.base, "body": body}
        try:
            return self._call("POST", "pulls", json=pull | more)
        except RsiError:
            if opened := self._pull_from(branch):  # it was made, and the reply was lost
                return opened
            raise

    def _pull_from(self, branch: str) -> Any:
        owner = str(self.repository.github).partition("/")[0]
        pulls = self._call("GET", "pulls", params={"state": "all", "head": f"{owner}:{branch}"})
        return next((pull for pull in pulls if pull["head"]["ref"] == branch), None)

    def _file(self, ref: str) -> tuple[str, str]:
        file = self._call("GET", f"contents/{quote(self.path)}", params={"ref": ref})
        if not isinstance(file, dict) or file.get("encoding") != "base64":
            raise RsiError(f"{self.path} on GitHub is not a file under 1 MB. Set repository.path.")
        return base64.b64decode(file["content"]).decode(), file["sha"]

    def _call(self, method: str, route: str, allow: int | None = None, **options: Any) -> Any:
        settings = self.repository
        token = secret("GitHub", variable := settings.token_variable)
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "User-Agent": "rsi-pipeline",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        url = (
            f"{(settings.api_url or 'https://api.github.com').rstrip('/')}/repos/{settings.github}"
        )
        mend = (
            f"Check `repository` in agent.yaml, and that {variable} may write contents and "
            "pull requests."
        )
        return Api("GitHub", url, headers, token, mend).call(method, route, allow, **options)


def _proposal(pull: dict[str, Any]) -> Proposal:
    state: Any = "merged" if pull.get("merged_at") else pull["state"]
    return Proposal(
        state=state, branch=pull["head"]["ref"], location=pull["html_url"], number=pull["number"]
    )
