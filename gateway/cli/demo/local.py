"""Real models on this machine, behind the shape of a Chat completion."""

import copy
import operator
import os
import threading
import time
import uuid
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import takewhile
from typing import TYPE_CHECKING

from gateway.errors import CausewayError
from gateway.wire.document import Json

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from transformers import DynamicCache, PreTrainedModel

PREFIXES_KEPT = 6
GATHERING_SECONDS = 0.1
PADDING = -1
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_p": 0.9}

_one_at_a_time = threading.Lock()
_waiting: set["_Call"] = set()


def download(model: str) -> None:
    """Fetch the weights first, so that the wait has a progress bar and no request times out."""
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(model, allow_patterns=["*.safetensors", "*config.json", "token*.json"])
    except OSError as error:
        raise CausewayError(f"can't download {model}: {error}") from error


def seed(number: int) -> None:
    # OpenMP's threads spin by default, which stalls generation while anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages speed up reading the weights.
    import torch

    torch.manual_seed(number)


@dataclass(eq=False)
class _Call:
    request: Json
    reply: Json | None = None

    @property
    def kind(self) -> object:
        """Calls of one kind differ only after their first message, and can run as a batch."""
        messages = self.request["messages"]
        return self.request | {"messages": (messages[0], messages[-1]["role"])}


def complete(request: Json) -> Json:
    """Like a provider, it answers the calls that arrive together in one batch."""
    _waiting.add(call := _Call(request))
    time.sleep(GATHERING_SECONDS)
    with _one_at_a_time:
        if call.reply is None:
            batch = [*{call, *(each for each in _waiting.copy() if each.kind == call.kind)}]
            _waiting.difference_update(batch)
            replies = _loaded(request["model"]).complete([each.request for each in batch])
            for each, reply in zip(batch, replies, strict=True):
                each.reply = reply
    assert call.reply is not None
    return call.reply


class _Prefix:
    """The tokens that a model last read, and its attention's state after them."""

    def __init__(self, network: "PreTrainedModel") -> None:
        from transformers import DynamicCache

        self._network, self._tokens, self._state = network, list[int](), DynamicCache()

    def after(self, tokens: list[int], copies: int) -> "DynamicCache":
        import torch

        known = _shared([self._tokens, tokens])
        if surplus := len(self._tokens) - known:
            self._state.crop(-surplus)
        if tokens[known:]:
            with torch.no_grad():
                self._network.base_model(torch.tensor([tokens[known:]]), cache=self._state)
        self._tokens, state = tokens, copy.deepcopy(self._state)
        state.batch_repeat_interleave(copies)
        return state


class _Model:
    """It doesn't read a prompt's opening again, which is most of the work."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        self._name = name
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._network = AutoModelForCausalLM.from_pretrained(name, dtype=fastest_dtype())
        _multiply_weights_first(self._network)
        self._prefix = lru_cache(PREFIXES_KEPT)(lambda opening: _Prefix(self._network))

    def complete(self, requests: list[Json]) -> list[Json]:
        """Padding goes between the opening that they share and the rest of each."""
        import torch

        first, prompts = requests[0], [self._tokens(each["messages"]) for each in requests]
        shared, longest = _shared([each[:-1] for each in prompts]), max(map(len, prompts))
        given = torch.tensor(
            [[*p[:shared], *[PADDING] * (longest - len(p)), *p[shared:]] for p in prompts]
        )
        prefix = self._prefix(first["messages"][0]["content"])
        written = self._network.generate(
            given.clamp(min=0),
            attention_mask=(given != PADDING).long(),
            cache=prefix.after(prompts[0][:shared], len(prompts)),
            max_new_tokens=first.get("max_completion_tokens") or first["max_tokens"],
            **({} if first.get("temperature") == 0 else SAMPLING),
        )
        return list(map(self._completion, prompts, written[:, longest:].tolist()))

    def _tokens(self, messages: list[Json]) -> list[int]:
        begun = messages[-1]["role"] == "assistant"
        found = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=not begun, continue_final_message=begun
        )
        return list(found["input_ids"])

    def _completion(self, prompt: list[int], written: list[int]) -> Json:
        said = list(takewhile(partial(operator.ne, self._tokenizer.eos_token_id), written))
        text = self._tokenizer.decode(said, skip_special_tokens=True)
        ending = "stop" if said != written else "length"
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._name,
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(said)},
        }


def _shared(prompts: list[list[int]]) -> int:
    """How many tokens they all begin with."""
    return sum(takewhile(bool, (len(set(each)) == 1 for each in zip(*prompts, strict=False))))


_loaded = cache(_Model)


def _multiply_weights_first(network: "Module") -> None:
    """On AMD's processors torch computes W xᵀ nearly twice as fast as its usual x Wᵀ."""
    from torch import nn

    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer.bias is None:
            layer.forward = partial(_product, layer.weight)


def _product(weight: "Tensor", given: "Tensor") -> "Tensor":
    return (weight @ given.flatten(end_dim=-2).T).T.contiguous().view(*given.shape[:-1], -1)


def fastest_dtype() -> str:
    """The weights are bfloat16, which a CPU without instructions for it runs five times slower."""
    import torch

    cpu = torch.cpu.get_capabilities()
    return "auto" if cpu.get("avx512_bf16") or cpu.get("bf16") else "float32"
