"""The commands in the README and the docs."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from rsi_pipeline import cli
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, PROMPT, numbers, row
from rsi_pipeline_tests.test_drafting import draft

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVERS = ("ui", "receive")  # they never end, and have tests of their own


def commands(*pages):
    blocks = (
        b for page in pages for b in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / page).read_text())
    )
    lines = (line for block in blocks for line in block.splitlines())
    found = (shlex.split(x, comments=True) for x in lines if x.startswith(("rsi ", "python f")))
    return [words for words in found if words[1] not in SERVERS]


def test_every_command_and_flag_that_is_named_exists():
    for page in PAGES:
        for line in re.findall(r"(?m)(?:^|`)rsi ([a-z][^`#\n]*)", page.read_text()):
            command, words = typer.main.get_command(cli.app), line.split()
            while hasattr(command, "commands") and words and words[0].isalpha():
                assert words[0] in command.commands, (page.name, line)
                command = command.commands[words.pop(0)]
            flags = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", line)) <= flags | {"--help"}, (page.name, line)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in anchors, (page.name, name, anchor)


def test_the_commands_for_your_own_agent_run_in_order(endpoint, rsi):
    rows = "\n".join(json.dumps(row(n) | {"prompt": PROMPT}) for n in range(40))
    for name in ("chats.jsonl", "runs.jsonl"):
        Path(name).write_text(rows)
    Path("rubric.yaml").write_text(
        yaml.safe_dump({"dimensions": [CHECKED, JUDGED | {"name": "tone"}]})
    )
    Path("new.md").write_text(f"Be brief. {PROMPT}")
    endpoint.script["draft"], grade = draft, endpoint.script["grade"]
    endpoint.script["grade"] = lambda r: {} if "answer_1" in r.text else grade(r)
    os.environ |= {"RSI_MODEL": "scripted", "RSI_API_BASE": endpoint.url}
    pages = ("reviews", "gate", "changes", "rubrics", "operating")
    lines = commands("README.md", *(f"docs/{page}.md" for page in pages))
    lines = [words for words in lines if "--ref" not in words]  # they need a repository
    for _, *words in lines:
        if "--import" in words:  # the reviewer's part
            path = Path(words[words.index("--import") + 1])
            sheet = list(csv.DictReader(path.read_text("utf-8-sig").splitlines(True)))
            with path.open("w") as file:
                writer = csv.DictWriter(file, ["level", *(k for k in sheet[0] if k != "level")])
                writer.writeheader()
                writer.writerows(each | {"level": 3} for each in sheet[:10])
        result = rsi(*(f"t{numbers('train')[0]}" if word == "TRACE_ID" else word for word in words))
        is_test = words[0] == "test"  # 40 traces are too few for a verdict
        assert (result.error or 0) == 4 * is_test, (words, result.error)
        if words[0] == "init":  # the user's edit of the draft
            shutil.copy("rubric.yaml", "my_agent")
    assert len(lines) > 15


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_triage_example_runs_as_its_page_says(endpoint, rsi):
    def label(request):
        is_down = "maintenance" in str(request.fields["page"])
        return {f"answer_{1 if is_down else 8}": "yes", "description": f"Down: {is_down}"}

    endpoint.script["label"] = label
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for program, *words in commands("docs/triage.md"):
        if program == "python":
            subprocess.run([program, *words], check=True)
        else:
            assert not rsi(*words, *["--api-base", endpoint.url] * ("run" in words)).error
    found = rsi("triage", "list", "filler", "--json").json["clusters"]
    assert [(each["cause"], each["failures"], each["status"]) for each in found] == [
        ("MAINTENANCE", 5, "retried"),
        ("OPTIONS_CHANGED", 1, "left to people"),
    ]
