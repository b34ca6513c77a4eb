"""Usage: python -m bench.export NAME FILE"""

import sys
from typing import Any

import torch

from bench.export import RECIPES, Call, speech, text, vision  # noqa: F401 (they register their recipes)
from bench.models import MODELS, Model


def export(model: Model, path: str) -> None:
    torch.manual_seed(0)
    recipe = RECIPES[model.name]()
    axes = {
        name: {axis: size for axis, size in enumerate(spec.shape) if isinstance(size, str)}
        for name, spec in model.inputs.items()
    }
    options: dict[str, Any] = {"dynamic_axes": axes}
    if recipe.dynamo:
        shapes = tuple(axes.values())
        options = {"dynamic_shapes": (shapes,) if isinstance(recipe.module, Call) else shapes}
    torch.onnx.export(
        recipe.module.eval(),
        tuple(torch.tensor(array) for array in model.random_feed(model.sizes[-1]).values()),
        path,
        input_names=list(model.inputs),
        output_names=recipe.outputs,
        dynamo=recipe.dynamo,
        **options,
    )


if __name__ == "__main__":
    export(MODELS[sys.argv[1]], sys.argv[2])
