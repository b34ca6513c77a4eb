"""Continues a text with GPT-2, always taking the likeliest token. The key-value cache stays in the context.

Usage: python generate.py gpt2.onnx [TEXT] [--tokens N]
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import nnc

END_OF_TEXT = 50256
MOST_POSITIONS = 1024


def generate(context: nnc.Context, prompt: list[int]) -> Iterator[int]:
    """The first run reads the whole prompt. Each later one reads only the token that was just chosen."""
    context.reset()
    unread, length = prompt, len(prompt)
    while length <= MOST_POSITIONS:
        feed = {
            "input_ids": np.array([unread]),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(unread), length)[None],
        }
        (logits,) = context.run(None, feed)
        token = int(logits[0, -1].argmax())
        if token == END_OF_TEXT:
            return
        yield token
        unread, length = [token], length + 1


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with GPT-2.")
    parser.add_argument("model", help="the ONNX file; examples/README.md tells how to make it")
    parser.add_argument("text", nargs="?", default="The best thing about a compiler is")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    prompt = tokenizer.encode(options.text).ids or [END_OF_TEXT]
    # An application would compile once, and ship the artifact.
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "gpt2.so")
        nnc.compile(options.model, artifact, state={"past_key_values.*": "present.*"})
        tokens = generate(nnc.load(artifact).context(), prompt)
        print(tokenizer.decode([*prompt, *itertools.islice(tokens, options.tokens)]))


if __name__ == "__main__":
    main()
