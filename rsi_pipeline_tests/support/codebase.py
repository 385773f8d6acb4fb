"""The shop as a repository of code, whose tool has a bug: it knows no queue for refunds."""

from rsi_pipeline_tests.support.shop import git, row

AGENT = """
import rsi_pipeline
from desks import queue_for

look_up = rsi_pipeline.tool(queue_for)

def run(input, prompt):
    return {"queue": look_up(input["message"].split()[2].strip(","))}
"""
BUGGY = """
QUEUES = {"refunds": "billing", "parcel": "shipping", "password": "account"}

def queue_for(topic):
    return QUEUES.get(topic, "general")
"""
MENDED = BUGGY.replace("refunds", "refund")
BROKEN = BUGGY.replace('"account"', '"nowhere"')
TIDIED = f'"""The desks."""\n{BUGGY}'


def logged(number):
    found = row(number)
    topic = found["input"]["message"].split()[2].strip(",")
    queue = "general" if topic == "refund" else found["reference"]["queue"]
    call = {"kind": "tool", "name": "queue_for", "arguments": {"topic": topic}, "result": queue}
    return found | {"output": {"queue": queue}, "steps": [call]}


class Codebase:
    """Its traces are committed, as some teams' are."""

    def __init__(self, shop, size=120):
        self.shop, self.folder = shop, shop.folder
        shop.configure(runner={"python": "agent.py:run", "tools": "live", "concurrency": 1})
        shop.log(map(logged, range(size)))
        git(self.folder, "init", "--initial-branch=main")
        self.commit({"agent.py": AGENT, "desks.py": BUGGY, ".gitignore": "__pycache__\n"})

    def commit(self, files=()):
        for name, text in dict(files).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--allow-empty", "-m", "A change")

    def configure(self, **changes):
        self.shop.configure(**changes)
        self.commit()

    def branch(self, name, files=(), stay=False):
        git(self.folder, "switch", "-c", name)
        self.commit(files)
        if not stay:
            git(self.folder, "switch", "main")

    def on_disk(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
