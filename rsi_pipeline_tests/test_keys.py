import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.prompts import diff, with_rule
from rsi_pipeline.loop.publish.hosts.constants import Constant
from rsi_pipeline.loop.publish.hosts.keys import Key
from rsi_pipeline.loop.round import publish
from rsi_pipeline_tests.support.shop import PROMPT, git

BEFORE, AFTER = (
    "# Ours\nfirst:   [1,  2]\nagents:\n  - name: a\n    text: ",
    "\n    top_p: 0.50 # low\n",
)
SCALARS = [
    "|\n      Be kind.\n\n      Now.\n",
    "|- # why\n        Be kind.",
    ">\n      Be\n      kind.",
]
SCALARS += ["Be kind", "'Be ''kind'''", '"Be\\nkind"', "|+\n      Be kind.\n"]
KEY = Key("prompts.yaml", "agents.0.text")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("scalar", SCALARS)
def test_only_the_key_changes_in_yaml(scalar, newline):
    text = "\ufeff" + (BEFORE + scalar + AFTER).replace("\n", newline)
    prompt = with_rule(KEY.read(text), 'Say "é: #1".')
    new = KEY.write(text, prompt)
    assert KEY.read(new) == prompt
    assert new.startswith("\ufeff" + BEFORE.replace("\n", newline))
    assert new.endswith(AFTER.replace("\n", newline))
    if scalar[0] == "|":
        assert not [line for line in diff(text, new, "p").splitlines()[2:] if line[0] == "-"]


@given(st.text(), st.text(), st.booleans())
def test_only_the_key_changes_in_json(old, new, ascii_only):
    head, tail = '{\n\t"a":1.50,\n\t"b": {"text":', "} }"
    key = Key("prompts.json", "b.text")
    written = key.write(head + json.dumps(old, ensure_ascii=ascii_only) + tail, new)
    assert json.loads(written.removeprefix(head).removesuffix(tail)) == new


@pytest.mark.parametrize(
    ("text", "said"),
    [("a: &x Hi\nb: *x\n", "alias"), ("a: [1]", "no text at a"), ("a: [", "cannot be read")],
)
def test_a_key_that_cannot_be_changed_alone_is_refused(text, said):
    with pytest.raises(RsiError, match=said):
        Key("prompts.yaml", "a").write(text, "Hello")


def test_a_change_to_another_key_neither_stales_the_proposal_nor_is_undone(shop):
    file = shop.folder / "app.json"
    file.write_text(json.dumps({"limit": 1, "prompt": PROMPT}, indent=1))
    shop.configure(prompt="app.json#prompt")
    shop.use_git()
    git(shop.folder, "add", "app.json")
    git(shop.folder, "commit", "-m", "Add the app")
    shop.traffic()
    shop.round()
    file.write_text(file.read_text().replace("1", "2"))
    git(shop.folder, "commit", "-am", "Raise the limit")
    with shop.session() as session:
        trial, _ = publish(session)
    proposed = yaml.safe_load(git(shop.folder, "show", f"{trial.proposal.branch}:app.json"))
    assert proposed == {"limit": 2, "prompt": trial.candidate.prompt}


CODE = (
    'import os  # é\r\nclass Bot:\r\n    É = 1; SYSTEM: str = %s  # ours\r\nOTHER = "Be kind."\r\n'
)
LITERALS = ['"""\\\r\nBe \\u006bind.\r\n\r\nSay \\\r\n{it}"""', "'Be kind.\\n'", "r'''Use \\d.'''"]


@pytest.mark.parametrize("literal", LITERALS)
@given(rule=st.text() | st.text("'\"\\ {"))
def test_only_the_string_changes_in_python(literal, rule):
    text, place = "\ufeff" + CODE % literal, Constant("prompts.py", "Bot.SYSTEM")
    new = place.write(text, prompt := with_rule(place.read(text), rule))
    exec(new.removeprefix("\ufeff"), names := {})
    assert prompt == names["Bot"].SYSTEM
    head, tail = CODE.split("%s")
    assert (new.startswith("\ufeff" + head), new.endswith(tail)) == (True, True)
    if literal[0] == '"':
        assert not [line for line in diff(text, new, "p").split("\n")[2:] if line[:1] == "-"]


def test_a_proposal_edits_only_the_named_string_of_a_python_file(shop):
    (shop.folder / "prompts.py").write_text(f'SYSTEM = """{PROMPT}"""\nLIMIT = 3\n')
    shop.configure(prompt="prompts.py#SYSTEM")
    shop.use_git()
    git(shop.folder, "add", "prompts.py")
    git(shop.folder, "commit", "-m", "Add the prompts")
    shop.traffic()
    trial = shop.propose()
    proposed = git(shop.folder, "show", f"{trial.proposal.branch}:prompts.py")
    assert proposed == f'SYSTEM = """{trial.candidate.prompt}"""\nLIMIT = 3\n'


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("prompts.py", 'SYSTEM = "Hi"', "prompts.py#NAME"),
        ("prompts.json", '{"a": "Hi"}', "prompts.json#NAME"),
        ("prompts.ts", "const A = `Hi`", "text file"),
        ("prompts.toml#a", 'a = "Hi"', "text file"),
        ("prompts.py#A", 'A = f"Hi {1}"', "one triple-quoted string"),
        ("prompts.py#A", 'A = ("Hi" " you")', "one triple-quoted string"),
        ("prompts.py#A", 'A = "Hi"\nA += " you"', "more than once"),
        ("prompts.py#A", 'B = "Hi"', "assigns no A"),
        ("prompts.py#A", "A = (", "cannot be read"),
    ],
)
def test_a_prompt_that_an_edit_would_break_is_refused_with_the_fix(shop, name, text, fix):
    (shop.folder / name.partition("#")[0]).write_text(text)
    shop.configure(prompt=name)
    with pytest.raises(RsiError, match=fix), shop.session() as session:
        session.program.reload_baseline()
