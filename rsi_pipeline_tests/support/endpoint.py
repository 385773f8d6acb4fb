"""A scripted model behind a real chat endpoint.

It plays a shop's routing agent. The agent sends refunds and late parcels to the wrong queue until
its prompt holds the rule for each. Tests replace any of its parts through `script`.
"""

import json
import re
from dataclasses import dataclass

from rsi_pipeline_tests.support.http import Loopback

QUEUES = {"refund": "billing", "parcel": "shipping", "password": "account"}
RULES = {"refund": "Send refund requests to billing.", "parcel": "Send late parcels to shipping."}
MISTAKES = {
    "refund": "The agent sent a request for money back to the general queue, not to billing.",
    "parcel": "The agent overlooked that a delivery was late, which shipping handles.",
}
TITLES = {"refund": "Refund requests miss billing", "parcel": "Late parcels miss shipping"}
TASKS = {
    "level": "grade",
    "description": "label",
    "shows": "suggest",
    "answer_1": "grade",
    "quotation": "diagnose",
    "cause": "diagnose",
    "same": "confirm",
    "title": "name",
    "issue": "assign",
    "instruction": "propose",
    "meaning": "define",
    "fault": "explain",
    "component": "blame",
    "rule_1": "draft",
    "refuses": "refusal",
    "leaves": "customer",
    "result": "simulate",
    "suspects": "shortlist",
    "followed_line": "name a line",
    "is_fallback": "fallback",
    "repeats": "compare",
    "corrected_line": "rewrite",
    "new_section": "section",
    "heading": "heading",
    "missing_line": "insert",
    "analogous_line": "analogy",
    "example": "example",
    "place": "choose",
    "new_description": "describe",
    "contradicting": "contradict",
    "weakens": "stakes",
    "case_in_short": "anchor",
    "conduct": "generalise",
    "translation": "translate",
}


@dataclass
class Request:
    body: dict
    headers: object

    @property
    def task(self):
        if self.text == "Reply with the word OK.":
            return "greet"
        schema = self.body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        return next((TASKS[key] for key in TASKS if key in schema.get("properties", ())), "agent")

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self.body["messages"])

    @property
    def fields(self):
        lines = self.body["messages"][-1]["content"].partition("\n\n")[0].split("\n")
        return {name: json.loads(value) for name, _, value in (x.partition(": ") for x in lines)}


def completion(content, finish_reason="stop", **more):
    message = {"role": "assistant", "content": content} | more
    return 200, {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def failure(status, **headers):
    return status, {"error": {"message": "scripted failure"}}, headers


def topic_in(value):
    return next((topic for topic in QUEUES if topic in str(value)), "password")


def route(prompt, message):
    topic = topic_in(message)
    return QUEUES[topic] if RULES.get(topic, "") in prompt else "general"


def agent(request):
    return {"queue": route(request.text, request.text.rpartition("Message:")[2])}


def grade(request):
    right = QUEUES[topic_in(request.fields["input"])] in str(request.fields["output"])
    return {
        "note": "The queue fits." if right else "The queue is wrong.",
        "level": 3 if right else 1,
    }


def diagnose(request):
    topic = topic_in(request.fields["input"])
    keys = request.body["response_format"]["json_schema"]["schema"]["properties"]
    causes = keys["cause"]["enum"] if "cause" in keys else [None]
    return {"quotation": topic, "mistake": MISTAKES.get(topic, "It is fine."), "cause": causes[0]}


def confirm(request):
    first, second = request.fields.values()
    same = "yes" if ("billing" in first) == ("billing" in second) else "no"
    return {"first_fix": first, "second_fix": second, "same": same}


def name(request):
    return {"title": TITLES["refund" if "billing" in request.fields["notes"][0] else "parcel"]}


def assign(request):
    issues, note = request.fields.values()
    fitting = (title for title in issues if ("billing" in issues[title]) == ("billing" in note))
    return {"issue": next(fitting, "None of these")}


def propose(request):
    return {"instruction": RULES.get(topic_in(request.fields["failures"]), "Take care.")}


def define(request):
    return {"meaning": f"Questions on a {topic_in(request.fields['texts'])}"}


def explain(request):
    return {"fault": "When a message waits in the general queue, the judge should give 2."}


def label(request):
    """Says yes where the evidence holds the question's last word."""
    content = request.body["messages"][-1]["content"]
    evidence, _, asked = (content if isinstance(content, str) else content[0]["text"]).partition(
        "\n\n"
    )
    words = dict(re.findall(r"(answer_\d+): .*?(\w+)\?", asked))
    found = [word for word in words.values() if word in evidence.lower()]
    answers = {key: "yes" if word in found else "no" for key, word in words.items()}
    return answers | {"description": f"It met {[*found, 'something'][0]}."}


def suggest(request):
    return {"name": "expired login", "shows": "The site asks for a new login."}


def refusal(request):
    return {"refuses": "yes" if "cannot help" in request.fields["answer"] else "no"}


def greet(request):
    return "OK"


PARTS = (agent, grade, diagnose, confirm, name, propose, define, explain, label, suggest, greet)
SCRIPT = {part.__name__: part for part in (*PARTS, refusal, assign)}
# By default these know nothing, so whatever a test finds was found by its reruns.
SCRIPT |= {
    "shortlist": lambda _: {"suspects": []},
    "name a line": lambda _: {"followed_line": ""},
    "fallback": lambda _: {"is_fallback": "no"},
    "compare": lambda r: {"repeats": "yes" if r.fields["first"] == r.fields["second"] else "no"},
    "rewrite": lambda r: {"corrected_line": r.fields["line"]},
    "section": lambda r: {"new_section": r.fields["section"]},
    "heading": lambda _: {"heading": ""},
    "insert": lambda r: {"missing_line": propose(r)["instruction"]},
    "analogy": lambda _: {"analogous_line": ""},
    "example": lambda _: {"example": "For example, a greeting needs no queue."},
    "anchor": lambda _: {"case_in_short": "The answer names a queue."},
    "generalise": lambda _: {"topics": [], "conduct": "It gives an answer."},
    "choose": lambda _: {"place": "none"},
    "contradict": lambda _: {"contradicting": []},
    "stakes": lambda _: {"weakens": "nothing"},
}


class Endpoint(Loopback):
    def __init__(self):
        self.script = dict(SCRIPT)
        self.requests = []
        super().__init__()

    def respond(self, method, path, headers, body):
        self.requests.append(request := Request(body, headers))
        reply = self.script[request.task](request)
        if isinstance(reply, tuple):
            return reply
        return completion(reply if isinstance(reply, str) else json.dumps(reply))

    def always(self, reply):
        self.script = dict.fromkeys(self.script, lambda _: reply)

    def made(self, task):
        return [request for request in self.requests if request.task == task]
