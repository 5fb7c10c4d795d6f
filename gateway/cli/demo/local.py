"""Real models on this machine, behind the shape of a Chat completion."""

import operator
import os
import threading
import time
import uuid
from functools import cache, lru_cache, partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from gateway.errors import CausewayError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

PREFIXES_KEPT = 6
SAMPLING = {"do_sample": True, "temperature": 0.7, "top_p": 0.9}

_one_at_a_time = threading.Lock()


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


def complete(request: dict[str, Any]) -> dict[str, Any]:
    with _one_at_a_time:
        return _loaded(request["model"]).complete(request)


class _Prefix:
    """The tokens that a model last read, and its attention's state after them."""

    def __init__(self) -> None:
        from transformers import DynamicCache

        self.tokens: list[int] = []
        self.state = DynamicCache()

    def rewind_for(self, tokens: list[int]) -> None:
        shared = sum(takewhile(bool, map(operator.eq, self.tokens, tokens[:-1])))
        if surplus := self.state.get_seq_length() - shared:
            self.state.crop(-surplus)
        self.tokens = tokens


class _Model:
    """Like a provider, it doesn't read a prompt's opening again, which is most of the work."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        self._name = name
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._network = AutoModelForCausalLM.from_pretrained(name, dtype=fastest_dtype())
        _multiply_weights_first(self._network)
        self._prefix = lru_cache(PREFIXES_KEPT)(lambda opening: _Prefix())

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        messages = request["messages"]
        most = request.get("max_completion_tokens") or request["max_tokens"]
        begun = messages[-1]["role"] == "assistant"
        given = self._tokenizer.apply_chat_template(
            messages,
            add_generation_prompt=not begun,
            continue_final_message=begun,
            return_tensors="pt",
        )
        tokens, prefix = given["input_ids"][0].tolist(), self._prefix(messages[0]["content"])
        prefix.rewind_for(tokens)
        sampling = {} if request.get("temperature") == 0 else SAMPLING
        written = self._network.generate(
            **given, cache=prefix.state, max_new_tokens=most, **sampling
        )[0, len(tokens) :].tolist()
        text = self._tokenizer.decode(written, skip_special_tokens=True)
        ending = "stop" if written[-1] == self._tokenizer.eos_token_id else "length"
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._name,
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": len(tokens), "completion_tokens": len(written)},
        }


_loaded = cache(_Model)


def _multiply_weights_first(network: "Module") -> None:
    """On AMD's processors torch computes W xᵀ nearly twice as fast as its usual x Wᵀ."""
    from torch import nn

    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer.bias is None:
            layer.forward = partial(_product, layer.weight)  # type: ignore[method-assign]


def _product(weight: "Tensor", batch_of_one: "Tensor") -> "Tensor":
    return (weight @ batch_of_one[0].T).T.contiguous()[None]


def fastest_dtype() -> str:
    """The weights are bfloat16, which a CPU without instructions for it runs five times slower."""
    import torch

    cpu = torch.cpu.get_capabilities()
    return "auto" if cpu.get("avx512_bf16") or cpu.get("bf16") else "float32"
