"""A proposal as a GitHub pull request."""

import base64
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import Api, secret
from rsi_pipeline.core.records import Candidate, Proposal, ProposalState
from rsi_pipeline.loop.publish.hosts.forge import Forge, text_of
from rsi_pipeline.loop.publish.hosts.host import Draft, Remote, Submission

LONGEST_BODY = 65_536
BOT = "[bot]"  # no login can be this


class GitHub(Forge):
    def state(self, candidate: Candidate | None, proposal: Proposal) -> ProposalState:
        return _proposal(self._call("GET", f"pulls/{proposal.number}")).state

    def remote(self) -> Remote:
        token = secret("GitHub", self.repository.token_variable)
        return Remote.with_token(self._call("GET", "")["clone_url"], "x-access-token", token)

    def open_draft(self, draft: Draft) -> Proposal:
        try:
            return self._find(draft.branch) or self._open(draft, draft=True)
        except RsiError as error:
            if "Draft pull requests are not supported" not in str(error):  # on some plans
                raise
            return self._open(replace(draft, title=f"Draft: {draft.title}"))

    def _commit(self, submission: Submission) -> bool:
        branch, files = submission.branch, submission.files(self.path)
        head = self._call("GET", f"git/ref/heads/{quote(self.base)}")["object"]["sha"]
        if any(text_of(self._file(file.path, head)) != file.before for file in files):
            return False
        self._make_branch(branch, head)
        for path, _, text in files:
            if text_of(file := self._file(path, branch)) != text:
                commit = {"message": submission.title, "branch": branch, "sha": file["sha"]}
                commit["content"] = base64.b64encode(text.encode()).decode()
                self._call("PUT", f"contents/{quote(path)}", json=commit)
        return True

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

    def _post(self, change: Draft, **more: Any) -> Proposal:
        body = change.description[:LONGEST_BODY]
        pull = {"title": change.title, "head": change.branch, "base": self.base, "body": body}
        return _proposal(self._call("POST", "pulls", json=pull | more))

    def _find(self, branch: str) -> Proposal | None:
        owner = str(self.repository.github).partition("/")[0]
        pulls = self._call("GET", "pulls", params={"state": "all", "head": f"{owner}:{branch}"})
        return next((_proposal(pull) for pull in pulls if pull["head"]["ref"] == branch), None)

    def _file(self, path: str, ref: str) -> Any:
        file = self._call("GET", f"contents/{quote(path)}", params={"ref": ref})
        if not isinstance(file, dict) or file.get("encoding") != "base64":
            raise RsiError(f"{path} on GitHub is not a file under 1 MB. Set repository.path.")
        return file

    def _comments(self, number: int) -> str:
        return f"issues/{number}/comments"

    def _write_comment(self, number: int, earlier: int | None, body: str) -> None:
        route = f"issues/comments/{earlier}" if earlier else self._comments(number)
        self._call("PATCH" if earlier else "POST", route, json={"body": body[:LONGEST_BODY]})

    def _me(self) -> str:
        user = self._api(of_repository=False).call("GET", "user", allow=403)
        return user["login"] if user else BOT  # a workflow's or an app's token has no user

    def _author(self, comment: Any) -> str:
        user = comment.get("user") or {}
        return BOT if user.get("type") == "Bot" else user.get("login", "")

    def _api(self, *, of_repository: bool = True) -> Api:
        settings = self.repository
        token = secret("GitHub", variable := settings.token_variable)
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "User-Agent": "rsi-pipeline",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        root = (settings.api_url or "https://api.github.com").rstrip("/")
        rights = "may write contents and pull requests"
        advice = f"Check `repository` in agent.yaml, and that {variable} {rights}."
        url = f"{root}/repos/{settings.github}" if of_repository else root
        return Api("GitHub", url, headers, token, advice)


def _proposal(pull: dict[str, Any]) -> Proposal:
    state: Any = "merged" if pull.get("merged_at") else pull["state"]
    return Proposal(
        state=state, branch=pull["head"]["ref"], location=pull["html_url"], number=pull["number"]
    )
