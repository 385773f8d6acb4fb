import base64
import os
import re
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.loop.publish import proposals
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.shop import PROMPT

FILE, TOKEN = "repository/files/agent%2Fprompt.md", "scripted-gitlab-token"


class GitLab(Loopback):
    def __init__(self):
        self.branches, self.requests, self.lost = {"main": PROMPT}, [], []
        self.clone_url = None
        super().__init__()

    def respond(self, method, path, headers, body):
        if headers["PRIVATE-TOKEN"] != TOKEN:
            return 401, {"message": f"401 Unauthorized: {headers['PRIVATE-TOKEN']}"}
        url = urlsplit(path)
        route = url.path.removeprefix("/api/v4/projects/group%2Fteam%2Fshop/")
        reply = self.serve(method, route, dict(parse_qsl(url.query)), body)
        if method in self.lost:
            self.lost.remove(method)
            return 502, {}
        return reply

    def serve(self, method, route, query, body):
        if (method, route) == ("GET", FILE) and (text := self.branches.get(query["ref"])):
            return 200, {"content": base64.b64encode(text.encode()).decode(), "last_commit_id": "c"}
        if (method, route) == ("GET", "/api/v4/projects/group%2Fteam%2Fshop"):
            return 200, {"http_url_to_repo": str(self.clone_url), "default_branch": "main"}
        if (method, route) == ("PUT", FILE):
            if (body["branch"] in self.branches) == ("start_branch" in body):
                return 400, {
                    "message": "You can only create or edit files when you are on a branch"
                }
            self.branches[body["branch"]] = base64.b64decode(body["content"]).decode()
            return 200, {}
        if (method, route) == ("GET", "merge_requests"):
            return 200, [
                r for r in self.requests if r["source_branch"] == unquote(query["source_branch"])
            ]
        if (method, route) == ("POST", "merge_requests"):
            self.requests.append(body | {"iid": 1, "state": "opened", "web_url": f"{self.url}/1"})
            return 201, self.requests[-1]
        return (200, self.requests[0]) if route == "merge_requests/1" else (404, {"message": "404"})


@pytest.fixture
def gitlab(shop):
    server, os.environ["GITLAB_TOKEN"] = GitLab(), TOKEN
    place = {
        "gitlab": "group/team/shop",
        "api_url": f"{server.url}/api/v4",
        "path": "agent/prompt.md",
    }
    shop.configure(repository=place)
    shop.traffic()
    yield server
    server.close()


@pytest.mark.parametrize("ending", ["merged", "closed"])
def test_one_merge_request_is_opened_though_replies_are_lost(shop, gitlab, ending):
    gitlab.branches["main"] = baseline = f"/merge\n{PROMPT}"
    gitlab.lost = ["PUT", "POST"]
    with pytest.raises(RsiError, match="502"):
        shop.propose()
    trial = shop.propose()
    (request,) = gitlab.requests
    assert gitlab.branches == {"main": baseline, trial.proposal.branch: trial.candidate.prompt}
    assert ("/merge" in request["description"], re.search("(?m)^/", request["description"])) == (
        True,
        None,
    )
    request["state"] = ending
    with shop.session() as session:
        proposals.refresh(session.agent, session.store, session.program)
        assert session.store.rounds.trial(trial.candidate.id).proposal.state == ending


def test_nothing_is_opened_once_the_prompt_has_changed(shop, gitlab):
    shop.round()
    gitlab.branches["main"] += "Be kind."
    with shop.session() as session:
        assert (publish(session)[0].proposal.state, gitlab.requests) == ("stale", [])


def test_a_wrong_token_is_named_and_not_shown(shop, gitlab, rsi):
    os.environ["GITLAB_TOKEN"] = "mistyped"
    error = rsi("check", shop.folder).error
    assert ("GITLAB_TOKEN has the scope" in error, "mistyped" in error) == (True, False)


def test_a_coding_agents_change_becomes_a_draft_merge_request(lane, gitlab):
    lane.use_repository(gitlab)
    lane.fail("ababa")
    (action,), (request,) = lane.tick(), gitlab.requests
    assert (request["title"][:11], request["source_branch"]) == (
        "Draft: Mend",
        action.proposal.branch,
    )
