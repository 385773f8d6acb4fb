"""A proposal as a GitHub pull request. Each step first looks at what an earlier try left."""

import base64
import os
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx
import tenacity

from rsi_pipeline.config import Repository
from rsi_pipeline.errors import RsiError
from rsi_pipeline.publish.host import Submission
from rsi_pipeline.records import Candidate, Proposal, ProposalState
from rsi_pipeline.text import one_line

LONGEST_BODY = 65_536
LONGEST_WAIT = 120


@dataclass(frozen=True)
class GitHub:
    repository: Repository
    path: str

    def baseline(self) -> str:
        return self._file(self.repository.base)[0]

    def propose(self, submission: Submission) -> Proposal:
        pull = self._pull_from(submission.branch) or self._open(submission)
        if pull is None:
            return Proposal(state="stale")
        where = {
            "branch": submission.branch,
            "location": pull["html_url"],
            "number": pull["number"],
        }
        return Proposal(state=_state(pull), **where)

    def state(self, candidate: Candidate, proposal: Proposal) -> ProposalState:
        return _state(self._call("GET", f"pulls/{proposal.number}"))

    def _open(self, submission: Submission) -> Any:
        base, branch, candidate = self.repository.base, submission.branch, submission.candidate
        head = self._call("GET", f"git/ref/heads/{quote(base)}")["object"]["sha"]
        if self._file(head)[0] != candidate.baseline:
            return None
        # 422 is "it exists already". If it means anything else, the next call says so.
        self._call("POST", "git/refs", allow=422, json={"ref": f"refs/heads/{branch}", "sha": head})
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
        body = submission.description[:LONGEST_BODY]
        pull = {"title": submission.title, "head": branch, "base": base, "body": body}
        try:
            return self._call("POST", "pulls", json=pull)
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
        if not (token := os.environ.get(settings.token_env, "").strip()):
            raise RsiError(f"GitHub needs a token. Set {settings.token_env}.")
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "User-Agent": "rsi-pipeline",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        url = f"{settings.api_url.rstrip('/')}/repos/{settings.github}/{route}"
        send = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda response: _wait_for(response) is not None),
            wait=lambda state: (state.outcome and _wait_for(state.outcome.result())) or 0,
            stop=tenacity.stop_after_attempt(3),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            response = send(
                httpx.request,
                method,
                url,
                headers=headers,
                timeout=60,
                follow_redirects=True,
                **options,
            )
            if response.is_success or response.status_code == allow:
                return response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise RsiError(
                f"GitHub gave no usable answer at {settings.api_url} ({type(error).__name__}). "
                "Check repository.api_url, and run again."
            ) from None
        said = one_line(response.text.replace(token, "***"))
        mend = "Run again later."
        if response.status_code < 429:
            mend = (
                f"Check `repository` in agent.yaml, and that {settings.token_env} may write "
                "contents and pull requests."
            )
        raise RsiError(
            f"GitHub answered {response.status_code} to {method} {route}: {said}. {mend}"
        )


def _state(pull: dict[str, Any]) -> ProposalState:
    return "merged" if pull.get("merged_at") else "open" if pull["state"] == "open" else "closed"


def _wait_for(response: httpx.Response) -> float | None:
    """Seconds until a request is worth repeating, or None."""
    headers, status = response.headers, response.status_code
    if status >= 500 and response.request.method == "GET":
        return 1
    if status not in (403, 429):
        return None
    if "retry-after" in headers:
        seconds = float(headers["retry-after"])
    elif headers.get("x-ratelimit-remaining") == "0":
        seconds = max(float(headers["x-ratelimit-reset"]) - time.time(), 1)
    elif status == 429 or "rate limit" in response.text:
        seconds = 60
    else:
        return None
    return seconds if seconds <= LONGEST_WAIT else None
