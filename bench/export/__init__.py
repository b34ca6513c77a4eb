"""Builds models in PyTorch and writes them with its two exporters: dynamo, and the older one that traces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class Recipe:
    module: nn.Module
    outputs: Sequence[str]
    dynamo: bool


RECIPES: dict[str, Callable[[], Recipe]] = {}


def recipe(build: Callable[[], Recipe]) -> Callable[[], Recipe]:
    """Registers `build` for the model of the same name in bench.models."""
    RECIPES[build.__name__] = build
    return build


class Call(nn.Module):
    """Gives a model the flat list of tensors, in and out, that ONNX wants."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.model, *inputs)
