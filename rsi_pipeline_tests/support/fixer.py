"""The `doc_fixer` example, cut to three rules, with a scripted model behind its real tools."""

import json
import re

import yaml

from rsi_pipeline.config import ROLES
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.onboarding.starter import start
from rsi_pipeline.session import Session

FINISH, FLAG = {"tool": "finish"}, {"tool": "flag_for_human", "reason": "It is empty."}
HINT = "Delete the last character of the heading."
MENDS = {
    "MD009": str.rstrip,
    "MD018": lambda line: re.sub("^(#+)", r"\1 ", line),
    "MD026": lambda line: line[:-1],
}


def view(path="a.md"):
    return {"tool": "view", "path": path}


def edit(line, *new_lines, path="a.md"):
    return {"tool": "edit", "path": path, "line": line, "new_lines": list(new_lines)}


def playing(*actions):
    def agent(request):
        return {"action": [*actions, FINISH][len(request.body["messages"]) // 2 - 1]}

    return agent


def capable(request):
    """It mends MD026 only once its guidance says more than the example's does."""
    _, task, *turns = (message["content"] for message in request.body["messages"])
    path, number, code = re.search(r"Violations:\n(.*), line (\d+): (\w+)", task).groups()
    if not turns:
        return {"action": view(path)}
    if "empty" in turns[1]:
        return {"action": FLAG}
    if turns[2:] or (code == "MD026" and HINT not in task and "must become" not in task):
        return {"action": FINISH}
    line = json.loads(turns[1].split("\n")[int(number) - 1].partition(" ")[2])
    return {"action": edit(int(number), MENDS[code](line), path=path)}


def answering(answer):
    return {"evidence_1": []} | {f"answer_{n}": answer for n in range(1, 5)}


def diagnose(request):
    causes = request.body["response_format"]["json_schema"]["schema"]["properties"]["cause"]["enum"]
    return {"quotation": "Finished", "mistake": "It should edit the heading.", "cause": causes[0]}


class Fixer:
    def __init__(self, folder, endpoint, variants=3):
        self.folder = folder
        start(folder, "doc_fixer")
        models = {role: {"name": role, "api_base": endpoint.url} for role in ROLES}
        self.change("agent.yaml", lambda config: config | {"models": models})
        self.change("agent.yaml", lambda c: c | {"runner": c["runner"] | {"concurrency": 2}})
        self.change(
            "golden.yaml",
            lambda config: {
                "variants": variants,
                "list_rules": config["list_rules"],
                "rules": {code: config["rules"][code] for code in MENDS},
                "negatives": {"empty_file": config["negatives"]["empty_file"] | {"variants": 6}},
            },
        )
        endpoint.script |= {
            "agent": capable,
            "grade": lambda _: answering("yes"),
            "diagnose": diagnose,
            "propose": lambda _: {"instruction": HINT},
            "name": lambda _: {"title": "Leaves a heading's full stop"},
        }

    def change(self, name, how):
        file = self.folder / name
        file.write_text(yaml.safe_dump(how(yaml.safe_load(file.read_text())), sort_keys=False))

    def keep_originals(self, most):
        for file in sorted((self.folder / "originals").iterdir())[most:]:
            file.unlink()

    def session(self):
        return Session(load_agent(self.folder))
