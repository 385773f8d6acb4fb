"""One run of a weather agent, as each format and convention would log it."""

import base64
import json

TRACE, PROMPT = "5b8efff798038103d269b633813fc60c", "Be brief."
QUESTION, ANSWER = "Weather in Oslo and Rome?", "Oslo is cold. Rome is unknown."
START = 1_790_000_000
CALLS = [("c1", {"city": "Oslo"}, "cold"), ("c2", {"city": "Rome"}, "timed out")]
ASKED = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}]
CALLING = {
    "role": "assistant",
    "tool_calls": [
        {"id": n, "type": "function", "function": {"name": "weather", "arguments": json.dumps(a)}}
        for n, a, _ in CALLS
    ],
}
RESULTS = [{"role": "tool", "tool_call_id": n, "content": result} for n, _, result in CALLS]
FINAL = {"role": "assistant", "content": ANSWER}
EXCHANGES = [(ASKED, CALLING), ([*ASKED, CALLING, *RESULTS], FINAL)]
USAGE = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5}


def flat(prefix, value):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in flat(f"{prefix}.{key}", item).items()}
    return {prefix: value}


def genai(asked, said):
    def message(m):
        parts = [
            {"type": "tool_call", "id": c["id"]} | c["function"] for c in m.get("tool_calls", [])
        ]
        if m["role"] == "tool":
            parts = [
                {"type": "tool_call_response", "id": m["tool_call_id"], "response": m["content"]}
            ]
        return {"role": m["role"], "parts": parts or [{"type": "text", "content": m["content"]}]}

    return USAGE | {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps(
            [{"type": "text", "content": asked[0]["content"]}]
        ),
        "gen_ai.input.messages": json.dumps(list(map(message, asked[1:]))),
        "gen_ai.output.messages": json.dumps([message(said)]),
    }, []


def genai_flat(asked, said):
    def message(m):
        return m | {
            "tool_calls": [{"id": c["id"]} | c["function"] for c in m.get("tool_calls", [])]
        }

    usage = {"gen_ai.usage.prompt_tokens": 10, "gen_ai.usage.completion_tokens": 5}
    prompts = flat("gen_ai.prompt", list(map(message, asked)))
    return usage | prompts | flat("gen_ai.completion", [message(said)]), []


def genai_events(asked, said):
    def body(m):
        found = {"content": m.get("content"), "id": m.get("tool_call_id")}
        found["tool_calls"] = "tool_calls" in m and json.dumps(m["tool_calls"])
        return {key: value for key, value in found.items() if value}

    events = [(f"gen_ai.{m['role']}.message", body(m)) for m in asked]
    choice = ("gen_ai.choice", {"index": 0, "message": json.dumps(said)})
    return USAGE | {"gen_ai.operation.name": "chat"}, [*events, choice]


def openinference(asked, said):
    def message(m):
        return {"message": m | {"tool_calls": [{"tool_call": c} for c in m.get("tool_calls", [])]}}

    found = {"openinference.span.kind": "LLM", "llm.token_count.total": 15}
    found |= flat("llm.input_messages", list(map(message, asked)))
    return found | flat("llm.output_messages", [message(said)]), []


CONVENTIONS = [genai, genai_flat, genai_events, openinference]


def spans(convention=genai):
    """The root is empty, the history repeats, and each call is a request and a span."""

    def tool(call_id, arguments, result):
        if convention is openinference:
            found = {"openinference.span.kind": "TOOL", "tool.name": "weather"}
            return found | {"input.value": json.dumps(arguments), "output.value": result}, []
        found = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}
        return found | {"gen_ai.tool.call.id": call_id}, []

    parts = [({"user.id": "pat"}, []), convention(*EXCHANGES[0])]
    parts += [*(tool(*call) for call in CALLS), convention(*EXCHANGES[1])]
    return [
        {"id": f"{n + 1:016x}", "parent": f"{1:016x}" if n else "", "name": f"span {n}"}
        | {"start": START + n, "end": START + (n + 1 if n else 9), "failed": n == 3}
        | {"attributes": attributes, "events": events}
        for n, (attributes, events) in enumerate(parts)
    ]


def otlp(listed, spell=str):
    def pairs(values):
        return [
            {"key": k, "value": {"intValue" if isinstance(v, int) else "stringValue": str(v)}}
            for k, v in values.items()
        ]

    found = [
        {"traceId": spell(TRACE), "spanId": spell(s["id"]), "parentSpanId": spell(s["parent"])}
        | {"startTimeUnixNano": f"{s['start']}000000000", "endTimeUnixNano": s["end"] * 10**9}
        | {"name": s["name"], "attributes": pairs(s["attributes"])}
        | {"events": [{"name": name, "attributes": pairs(body)} for name, body in s["events"]]}
        | {"status": {"code": 2, "message": "Timeout"} if s["failed"] else {}}
        for s in listed
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": found}]}]}


def tempo(listed):
    export = otlp(listed, lambda name: base64.b64encode(bytes.fromhex(name)).decode())
    return {"batches": [{"instrumentationLibrarySpans": export["resourceSpans"][0]["scopeSpans"]}]}


def jaeger(listed):
    def tags(values):
        return [{"key": key, "value": value} for key, value in values.items()]

    failure = {"error": True, "otel.status_description": "Timeout"}
    found = [
        {"traceID": TRACE.upper(), "spanID": s["id"], "operationName": s["name"]}
        | {"references": [{"refType": "CHILD_OF", "spanID": s["parent"]}] * bool(s["parent"])}
        | {"startTime": s["start"] * 10**6, "duration": (s["end"] - s["start"]) * 10**6}
        | {"tags": tags(s["attributes"] | (failure if s["failed"] else {}))}
        | {"logs": [{"fields": tags({"event": name} | body)} for name, body in s["events"]]}
        for s in listed
    ]
    return {"data": [{"traceID": TRACE, "spans": found, "processes": {}}]}


def bare(listed):
    return [
        {"context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{s['id']}"}, "name": s["name"]}
        | {"parent_id": s["parent"] and f"0x{s['parent']}", "attributes": s["attributes"]}
        | {"start_time": s["start"], "end_time": s["end"]}
        | {"events": [{"name": name, "attributes": body} for name, body in s["events"]]}
        | {"status": {"status_code": "ERROR", "description": "Timeout"} if s["failed"] else {}}
        for s in listed
    ]


def observations(trace=TRACE, start=START, question=QUESTION):
    """As Langfuse's second API gives them, with input and output as raw strings."""
    told = [("SPAN", question, None), ("GENERATION", *EXCHANGES[0])]
    told += [*(("TOOL", a, result) for _, a, result in CALLS), ("GENERATION", *EXCHANGES[1])]
    return [
        {"id": f"{trace}-{n}", "traceId": trace, "parentObservationId": f"{trace}-0" if n else None}
        | {"type": kind, "name": "weather" if kind == "TOOL" else "step", "userId": "pat"}
        | {"startTime": start + n, "endTime": start + (n + 1 if n else 9)}
        | {"input": json.dumps(given), "output": json.dumps(made)}
        | {"level": "ERROR" if n == 3 else "DEFAULT", "statusMessage": "Timeout" * (n == 3)}
        | {"usageDetails": {"input": 10, "output": 5} if kind == "GENERATION" else {}}
        for n, (kind, given, made) in enumerate(told)
    ]


def langsmith():
    """In the two halves in which its SDK sends a run."""
    kinds = {"SPAN": "chain", "GENERATION": "llm", "TOOL": "tool"}
    post, patch = [], []
    for n, seen in enumerate(observations()):
        given, made = json.loads(seen["input"]), json.loads(seen["output"])
        kind, names = kinds[seen["type"]], {"id": seen["id"], "trace_id": TRACE}
        inputs = {"chain": {"input": given}, "llm": {"messages": [given]}, "tool": given}[kind]
        outputs = {"generations": [[{"message": made}]], "usage_metadata": {"total_tokens": 15}}
        post.append(
            names
            | {"parent_run_id": seen["parentObservationId"], "run_type": kind, "name": seen["name"]}
            | {"start_time": seen["startTime"] * 1000, "inputs": inputs}
            | {"extra": {"metadata": {"user_id": "pat"}}}
        )
        patch.append(
            names
            | {"end_time": seen["endTime"] * 1000, "error": "Timeout" if n == 3 else None}
            | {"outputs": outputs if kind == "llm" else made and {"output": made}}
        )
    return {"post": post, "patch": patch}


def anthropic():
    calls = [{"type": "tool_use", "id": n, "name": "weather", "input": a} for n, a, _ in CALLS]
    results = [
        {"type": "tool_result", "tool_use_id": n, "content": [{"type": "text", "text": result}]}
        | {"is_error": n == "c2"}
        for n, _, result in reversed(CALLS)
    ]
    thought = {"type": "thinking", "thinking": "Two cities."}
    turns = [("user", QUESTION), ("assistant", [thought, *calls]), ("user", results)]
    request = {"system": PROMPT, "messages": [{"role": r, "content": c} for r, c in turns]}
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 5}
    response = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}], "usage": usage}
    request["metadata"] = {"user_id": "pat"}
    return {"id": TRACE, "time": START, "request": request, "response": response}
