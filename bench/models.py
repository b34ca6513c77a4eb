"""The fixed list of real models: where each comes from, its inputs, and the sizes to run it at.

Files are kept, unedited, in NNC_MODELS_DIR (default ~/.cache/nnc-models). Run as a program, this fetches or
exports them, and writes the inputs for each size beside the model, for use with `nnc run --input`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.inputs import CACHE, Feed, Input, Sizes, cache, floats, indices, lengths, mask, normal, positions

ROOT = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ.get("NNC_MODELS_DIR") or Path.home() / ".cache/nnc-models")

Source = Callable[["Model", Path], None]


@dataclass(frozen=True)
class Model:
    name: str
    source: Source
    inputs: Mapping[str, Input]
    sizes: Sequence[Sizes]  # Races use the first. Exporters trace the last, so it holds no 0 or 1.
    trained: bool = True
    label: str = ""  # for charts, in place of the name
    variant_of: str = ""  # the model whose file this one uses
    stateful: bool = False  # nnc keeps the key-value cache in its context
    real_cache: bool = False  # for a model that would magnify rounding errors on a cache of random numbers

    @property
    def file(self) -> str:
        return self.variant_of or self.name

    @property
    def flags(self) -> list[str]:
        """What nnc always compiles it with."""
        return ["--state", f"{CACHE}*=present.*"] if self.stateful else []

    @property
    def title(self) -> str:
        return self.name if self.trained else f"{self.name} (random weights)"

    def random_feed(self, sizes: Sizes) -> Feed:
        random = np.random.default_rng(0)
        return {name: spec.make(random, sizes) for name, spec in self.inputs.items()}

    def feed(self, sizes: Sizes) -> Feed:
        return self.random_feed(sizes) | (self.prefill(sizes) if self.real_cache and sizes["past"] else {})

    def prefill(self, sizes: Sizes) -> Feed:
        """The cache that the model itself makes of some random tokens."""
        import onnxruntime

        prompt = self.random_feed({**sizes, "seq": sizes["past"], "past": 0})
        _, *present = onnxruntime.InferenceSession(self.fetch()).run(None, prompt)
        return dict(zip((name for name in prompt if name.startswith(CACHE)), present, strict=True))

    def fetch(self) -> Path:
        """Returns the ONNX file, making it if need be. Its folder appears whole or not at all."""
        folder = FOLDER / self.file
        if not folder.exists():
            print(f"Fetching {self.title}", file=sys.stderr)
            FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=FOLDER) as scratch:
                draft = Path(scratch, self.file)
                draft.mkdir()
                self.source(self, draft / "model.onnx")
                draft.rename(folder)
        return folder / "model.onnx"


def published(repository: str, file: str) -> Source:
    def download(_: Model, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return download


def exported(model: Model, path: Path) -> None:
    """PyTorch gets a process of its own, so that none of its memory or threads stay for the timings."""
    command = [sys.executable, "-m", "bench.export", model.file, str(path.resolve())]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def optimized_minilm(_: Model, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    original = str(MODELS["minilm"].fetch())
    optimize_model(original, "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


def grid(names: str, *rows: tuple[int, ...]) -> list[Sizes]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def image(side: int) -> dict[str, Input]:
    return {"input": normal("batch", 3, side, side)}


def decoder(words: int, layers: int, heads: int) -> dict[str, Input]:
    return {
        "input_ids": indices(words, "batch", "seq"),
        "attention_mask": mask("past+seq"),
        "position_ids": positions(),
        **cache(layers, heads, only="past"),
    }


BATCHES = grid("batch", (1,), (3,))
SENTENCES = grid("batch seq", (1, 128), (1, 1), (3, 37))
IMAGE = image(224)
ANY_IMAGE = {"pixel_values": normal("batch", 3, "height", "width")}
BERT = {
    "input_ids": indices(30522, "batch", "seq"),
    "attention_mask": mask("seq"),
    "token_type_ids": indices(2, "batch", "seq"),
}
STEPS = grid("batch seq past", (1, 1, 127), (1, 19, 0), (2, 3, 11))
T5_DECODER = {
    "input_ids": indices(32100, "batch", "seq"),
    "encoder_attention_mask": mask("source"),
    **cache(6, 8, decoder="past", encoder="source"),
}
WHISPER_DECODER = {
    "input_ids": indices(50257, "batch", "seq"),
    "encoder_hidden_states": normal("batch", 1500, 384),
}
PIPER = {
    "input": indices(130, "batch", "phonemes"),
    "input_lengths": lengths("phonemes"),
    "scales": floats(0, 1, 0),  # noise, length, noise in the durations
}
MINILM = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
PIPER_VOICE = published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
GPT2 = Model("gpt2", exported, decoder(50257, layers=12, heads=12), STEPS, label="GPT-2 step")

MODELS = {
    model.name: model
    for model in (
        Model("mlp", exported, {"input": normal("batch", 64)}, grid("batch", (1,), (37,)), trained=False),
        Model("minilm", MINILM, BERT, SENTENCES, label="MiniLM"),
        Model("resnet18", exported, IMAGE, BATCHES, label="ResNet-18"),
        Model("resnet50", exported, IMAGE, BATCHES, label="ResNet-50"),
        Model("mobilenet_v2", exported, IMAGE, BATCHES, trained=False, label="MobileNetV2"),
        Model("efficientnet_b0", exported, IMAGE, BATCHES, trained=False, label="EfficientNet-B0"),
        Model("vit_base", exported, {"pixel_values": IMAGE["input"]}, BATCHES, label="ViT-base"),
        Model("dinov2_small", exported, ANY_IMAGE, grid("batch height width", (1, 224, 224), (2, 154, 266))),
        Model("detr", exported, ANY_IMAGE, grid("batch height width", (1, 480, 640), (2, 250, 333))),
        Model(
            "yolo",
            exported,
            {"images": normal(1, 3, "height", "width")},
            grid("height width", (640, 640), (256, 352)),
            trained=False,
        ),
        Model("bert_base", exported, BERT, SENTENCES),
        Model("minilm_optimized", optimized_minilm, BERT, SENTENCES),
        GPT2,
        replace(GPT2, name="gpt2_state", label="GPT-2 step, --state", variant_of="gpt2", stateful=True),
        Model(
            "t5_encoder",
            exported,
            {"input_ids": indices(32100, "batch", "seq"), "attention_mask": mask("seq")},
            SENTENCES,
        ),
        Model(
            "t5_decoder",
            exported,
            T5_DECODER,
            grid("batch seq past source", (1, 1, 31, 128), (1, 1, 0, 9), (2, 3, 5, 37)),
        ),
        Model("lstm_tagger", exported, {"words": indices(10000, "batch", "seq")}, SENTENCES, trained=False),
        Model("whisper_encoder", exported, {"input_features": normal("batch", 80, 3000)}, BATCHES),
        Model("whisper_decoder", exported, WHISPER_DECODER, grid("batch seq", (1, 16), (1, 1), (2, 5))),
        Model(
            "wav2vec2",
            exported,
            {"input_values": normal("batch", "samples")},
            grid("batch samples", (1, 32000), (2, 11111)),
        ),
        Model("piper", PIPER_VOICE, PIPER, grid("batch phonemes", (1, 60), (1, 17))),
        Model("convnext_tiny", exported, IMAGE, BATCHES, trained=False),
        Model("densenet121", exported, IMAGE, BATCHES, trained=False),
        Model("shufflenet_v2", exported, IMAGE, BATCHES, trained=False),
        Model("regnet_y_800mf", exported, IMAGE, BATCHES, trained=False),
        Model("unet", exported, image(256), BATCHES, trained=False),
        Model("swin_tiny", exported, {"pixel_values": IMAGE["input"]}, BATCHES),
        Model("mobilenet_v3", exported, IMAGE, BATCHES, trained=False),
        Model("inception_v3", exported, image(299), BATCHES, trained=False),
        Model("deeplab_v3", exported, image(320), BATCHES, trained=False),
        Model("smollm2", exported, decoder(49152, layers=30, heads=3), STEPS, real_cache=True),
        Model("resnext50", exported, IMAGE, BATCHES, trained=False),
        Model("r3d_18", exported, {"input": normal("batch", 3, 8, 112, 112)}, BATCHES, trained=False),
    )
}

GROUPS = {
    "headline": [
        *("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0"),
        *("minilm", "vit_base", "gpt2", "gpt2_state"),
    ],
    "holdout1": ["convnext_tiny", "densenet121", "shufflenet_v2", "regnet_y_800mf", "unet"],
    "holdout2": ["swin_tiny", "mobilenet_v3", "inception_v3", "deeplab_v3", "smollm2"],
}
GROUPS["wider"] = [name for name in MODELS if not any(name in group for group in GROUPS.values())]


def describe(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def add_models_option(parser: argparse.ArgumentParser, default: str) -> None:
    groups = GROUPS | {"all": list(MODELS)}
    choices = f"the groups {', '.join(groups)}, or the models {', '.join(MODELS)}"

    def parse(text: str) -> list[Model]:
        names = dict.fromkeys(name for word in text.split(",") for name in groups.get(word, [word]))
        try:
            return [MODELS[name] for name in names]
        except KeyError as unknown:
            raise argparse.ArgumentTypeError(f"{unknown} is not one of {choices}") from None

    parser.add_argument("--models", type=parse, default=default, metavar="A,B", help=f"{choices} ({default})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add_models_option(parser, "all")
    for model in parser.parse_args().models:
        path = model.fetch()
        for number, sizes in enumerate(model.sizes):
            np.savez(path.with_name(f"input{number}.npz"), **model.feed(sizes))
        print(path)


if __name__ == "__main__":
    main()
