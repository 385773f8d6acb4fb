"""One role's model as a DSPy language model, within the run's cache and budget."""

from typing import Any

import dspy
from dspy.lm15 import Message, Request, Response, Usage

from rsi_pipeline.config import Role
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.replies import Reply


class GatewayLM(dspy.BaseLM):
    """Not a DSPy engine, because DSPy wraps an engine's errors and keeps a history of its calls."""

    def __init__(self, gateway: Gateway, role: Role) -> None:
        model = gateway.models.of(role)
        super().__init__(model.name, cache=False, num_retries=0)
        self._gateway, self._role, self.is_local = gateway, role, model.is_local

    def __call__(self, request: Request, rollout_id: Any = None) -> Response:
        """What DSPy's own adapters call."""
        temperature = request.config.temperature
        (reply,) = self.replies(request, temperature=temperature, rollout_id=rollout_id, n=1)
        ending = "length" if reply.cut_off else "stop"
        usage = Usage(input_tokens=reply.tokens_in, output_tokens=reply.tokens_out)
        return Response(None, self.model, Message.assistant(reply.text), ending, usage)

    def replies(self, prompt: Any, **options: Any) -> list[Reply]:
        """The options are those of `Gateway.complete`, and DSPy's `n` and `rollout_id`."""
        options = {k: v for k, v in [*self.kwargs.items(), *options.items()] if v is not None}
        if "rollout_id" in options:
            options["scope"] = f"{options.get('scope', '')} {options.pop('rollout_id')}"
        messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages += [{"role": turn.role, "content": turn.text} for turn in prompt.messages]
        first, calls = options.pop("sample", 0), options.pop("n", 1)
        return [
            self._gateway.complete(self._role, messages, sample=first + n, **options)
            for n in range(calls)
        ]
