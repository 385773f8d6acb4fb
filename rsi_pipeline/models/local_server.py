"""Serves an OpenVINO model folder as a chat endpoint on loopback.

A script for the local model's own environment, so it imports nothing from this package. It prints
its address, and ends when its standard input closes, so it cannot outlive the run that started it.
"""

import itertools
import json
import os
import runpy
import sys
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import openvino_genai as genai
from outlines_core.json_schema import build_regex_from_schema
from transformers import AutoTokenizer

tools: Any = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("local_tools.py"))))
CONTEXT_TOKENS, MOST_WRITTEN = 16_384, 1024
BLOCK_TOKENS = 32  # the unit in which OpenVINO caches a prefix


class Engine:
    """Batches requests as they come, and reuses the work done on a shared prefix."""

    def __init__(self, folder: str) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.cache_size = 4  # GB
        scheduler.enable_prefix_caching = True
        scheduler.max_num_batched_tokens = 256
        options = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}
        self.pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", options)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.numbers = itertools.count()
        self.stepped = threading.Condition()
        self.running: dict[Any, set[int]] = {}  # each request's handle, and its prompt's prefixes

    def run(self) -> None:
        while True:
            with self.stepped:
                self.stepped.wait_for(self.pipeline.has_non_finished_requests)
                self.pipeline.step()
                self.stepped.notify_all()
            time.sleep(0.002)  # lets waiting requests join the next batch

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        if limit := request.get("max_completion_tokens"):
            request = request | {"max_tokens": limit}
        wanted = request.get("response_format") or {}
        schema = wanted.get("json_schema", {}).get("schema")
        # A schema fixes the order of the arguments, and a model that wanted another order makes up
        # values. So it is held to one only after a call that could not be read.
        opening = f"{tools.OPENING}\n"
        start, schema = (opening, None) if tools.must_call(request) else ("", schema)
        text, read, written = self.generate(request, schema, start)
        message = tools.message_of(start + text, request)
        is_cut = written >= request.get("max_tokens", MOST_WRITTEN)
        is_cut = is_cut and not (
            message and tools.offered(request) and tools.has_ended_its_calls(text)
        )
        if message is None and not is_cut:  # a hosted model's calls always parse, so ours must too
            text, read, more = self.generate(request, tools.schema_of_a_call(request), opening)
            message, written = tools.message_of(opening + text, request), written + more
            is_cut = message is None
        message = message or {"role": "assistant", "content": ""}
        ending = "length" if is_cut else "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": read, "completion_tokens": written}
        return {
            "id": f"local-{next(self.numbers)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": usage | {"total_tokens": read + written},
        }

    def generate(
        self, request: dict[str, Any], schema: Any, start: str = ""
    ) -> tuple[str, int, int]:
        """The text that follows `start`, and the tokens that were read and written."""
        config = generation_config(request, schema)
        with self.stepped:
            prompt = self.render(request) + start
            given = tuple(self.tokenizer.encode(prompt))
            read = len(given)
            if read + config.max_new_tokens > CONTEXT_TOKENS:
                raise ValueError(f"This model's maximum context length is {CONTEXT_TOKENS} tokens")
            prefixes = {hash(given[:end]) for end in range(BLOCK_TOKENS, read, BLOCK_TOKENS)}
            # The cache is consulted only on joining, so requests that joined together would each
            # read the text that they share.
            self.stepped.wait_for(lambda: prefixes.isdisjoint(self.being_read()))
            config.rng_seed = number = next(self.numbers)
            handle = self.pipeline.add_request(number, prompt, config)
            self.running[handle] = prefixes
            self.stepped.notify_all()
            self.stepped.wait_for(lambda: handle.get_status() != genai.GenerationStatus.RUNNING)
            del self.running[handle]
            tokens = handle.read_all()[0].generated_ids
            return self.tokenizer.decode(tokens, skip_special_tokens=True), read, len(tokens)

    def being_read(self) -> set[int]:
        """The prefixes that are not cached yet. A request with output has cached its own."""
        coming: set[int] = set()
        cached: set[int] = set()
        for handle, prefixes in self.running.items():
            (cached if handle.can_read() else coming).update(prefixes)
        return coming - cached

    def render(self, request: dict[str, Any]) -> str:
        turns = tools.turns_of(request)
        # Without these flags, SmolLM3's template adds the date and a long preamble.
        turns[0]["content"] += " /system_override /no_think"
        return self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)


def generation_config(request: dict[str, Any], schema: Any) -> Any:
    config = genai.GenerationConfig()
    config.apply_chat_template = False
    config.max_new_tokens = request.get("max_tokens", MOST_WRITTEN)
    if request.get("temperature"):
        config.do_sample, config.temperature, config.top_k = True, request["temperature"], 40
    if tools.ends_after_one_call(request):
        config.stop_strings = {tools.CLOSING}
    if schema:
        pattern = regex_for(json.dumps(schema))
        config.structured_output_config = genai.StructuredOutputConfig(regex=pattern)
    return config


@cache
def regex_for(schema: str) -> str:
    # OpenVINO's own schema mode allows endless white space, which a small model then writes.
    return build_regex_from_schema(schema)


class Handler(BaseHTTPRequestHandler):
    engine: Engine

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = 200, self.engine.complete(request)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            status, body = 400, {"error": {"type": "invalid_request_error", "message": str(error)}}
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main(folder: str) -> None:
    def leave_with_parent() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    Handler.engine = Engine(folder)
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    os.dup2(2, 1)  # nobody reads the pipe from here on
    Handler.engine.run()  # on the main thread, so that a crash closes the port


if __name__ == "__main__":
    main(sys.argv[1])
