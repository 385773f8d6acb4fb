"""Serves an OpenVINO model folder as a chat endpoint on loopback.

A script for the local model's own environment, so it imports nothing from this package. It prints
its address, and ends when its standard input closes, so it cannot outlive the run that started it.
"""

import itertools
import json
import os
import sys
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import openvino_genai as genai
from outlines_core.json_schema import build_regex_from_schema
from transformers import AutoTokenizer

CONTEXT_TOKENS = 16_384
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
        config = generation_config(request)
        with self.stepped:
            prompt = self.render(request["messages"])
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
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        ending = "length" if len(tokens) >= config.max_new_tokens else "stop"
        message = {"role": "assistant", "content": text}
        usage = {"prompt_tokens": read, "completion_tokens": len(tokens)}
        return {
            "id": f"local-{number}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": usage | {"total_tokens": read + len(tokens)},
        }

    def being_read(self) -> set[int]:
        """The prefixes that are not cached yet. A request with output has cached its own."""
        coming: set[int] = set()
        cached: set[int] = set()
        for handle, prefixes in self.running.items():
            (cached if handle.can_read() else coming).update(prefixes)
        return coming - cached

    def render(self, messages: list[dict[str, str]]) -> str:
        # Without these flags, SmolLM3's template adds the date and a long preamble.
        system = "\n\n".join(m["content"] for m in messages if m["role"] == "system")
        turns = [{"role": "system", "content": f"{system} /system_override /no_think"}]
        turns += [m for m in messages if m["role"] != "system"]
        return self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)


def generation_config(request: dict[str, Any]) -> Any:
    config = genai.GenerationConfig()
    config.apply_chat_template = False
    config.max_new_tokens = request.get("max_tokens", 1024)
    if request.get("temperature"):
        config.do_sample, config.temperature, config.top_k = True, request["temperature"], 40
    if wanted := request.get("response_format"):
        pattern = regex_for(json.dumps(wanted["json_schema"]["schema"]))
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
