"""Embeds sentences with MiniLM, and prints how alike each pair is, the closest first.

Usage: python embed.py [SENTENCE SENTENCE...]
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import nnc

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is asleep on the sofa.",
    "The kitten naps on a couch.",
    "The compiler turns a network into machine code.",
    "Neural models are translated to native instructions ahead of time.",
]


def embed(model: nnc.Model, sentences: list[str]) -> NDArray[np.float32]:
    """Returns a unit vector for each sentence: the mean over its tokens."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest: one artifact serves every batch and length
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], dtype=np.int64)
    (tokens,) = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    sums: NDArray[np.float32] = tokens.sum(axis=1, where=mask[:, :, None] == 1)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums


def main() -> None:
    sentences = sys.argv[1:] or SENTENCES
    if len(sentences) < 2:
        sys.exit("give two or more sentences, or none for an example")
    # An application would compile once, and ship the artifact.
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "minilm.so")
        nnc.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), artifact)
        vectors = embed(nnc.load(artifact), sentences)
    pairs = itertools.combinations(zip(sentences, vectors, strict=True), 2)
    for similarity, a, b in sorted(((float(u @ v), a, b) for (a, u), (b, v) in pairs), reverse=True):
        print(f"{similarity:6.3f}  {a}  |  {b}")


if __name__ == "__main__":
    main()
