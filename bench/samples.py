"""Real inputs for quantization: photographs and English text from Debian's packages, prepared for each model.

They go beside the model, in calibration/ and validation/, one .npz a sample. No photograph or file of text
serves both. Nothing is installed: the packages are unpacked in the model cache, where their own files in
usr/share/doc credit the photographers and authors.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.inputs import Array, Feed
from bench.models import FOLDER, MODELS, Model

CALIBRATION, VALIDATION = "calibration", "validation"

# By package and folder. Drawings, and second views of one scene, are left out.
PHOTOGRAPHS = {
    ("opencv-doc", "usr/share/doc/opencv-doc/examples/data"): (
        "aero1 aloeL apple baboon basketball1 board box_in_scene building butterfly chicky_512 ela_original "
        "fruits graf1 home left01 leuvenA licenseplate_motion messi5 orange rubberwhale1 smarties "
        "squirrel_cls stuff sudoku"
    ),
    ("python3-skimage", "usr/lib/python3/dist-packages/skimage/data"): (
        "astronaut camera chelsea coffee coins motorcycle_left rocket"
    ),
    ("mate-backgrounds", "usr/share/backgrounds/mate/nature"): "*",
    ("lomiri-wallpapers-16.04", "usr/share/backgrounds"): "*_by_*",
}
CROPS = {CALIBRATION: 3, VALIDATION: 8}
SIDE = 224
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's

TEXTS = {CALIBRATION: ["politics", "work", "art"], VALIDATION: ["education", "science", "people", "law"]}
PASSAGES = {CALIBRATION: 64, VALIDATION: 256}
WINDOWS = {CALIBRATION: 16, VALIDATION: 32}
TOKENS = 128


def make_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The folder appears whole or not at all, and only once."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            draft = Path(scratch, folder.name)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder


def unpacked(package: str) -> Path:
    def unpack(folder: Path) -> None:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder.parent, check=True)
        subprocess.run(["dpkg-deb", "-x", *folder.parent.glob("*.deb"), folder], check=True)

    return make_folder(FOLDER / "packages" / package, unpack)


def photographs(part: str) -> list[Path]:
    """Every third one calibrates."""
    paths = [
        path
        for (package, folder), names in PHOTOGRAPHS.items()
        for name in names.split()
        for path in sorted((unpacked(package) / folder).glob(f"{name}.[jp][pn]g"))
    ]
    return [path for number, path in enumerate(paths) if (number % 3 == 0) == (part == CALIBRATION)]


def crops(_: Model, part: str) -> Iterator[Feed]:
    """Squares of 60% to 100% of a photograph's shorter side."""
    from PIL import Image

    random = np.random.default_rng(0)
    for path in photographs(part):
        image = Image.open(path).convert("RGB")
        for side in min(image.size) * random.uniform(0.6, 1, CROPS[part]):
            left, top = (random.uniform(0, size - side) for size in image.size)
            crop = image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
            pixels = (np.asarray(crop) / 255 - MEAN) / DEVIATION
            yield {"input": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def passages(part: str) -> list[str]:
    """Quotations of twenty words or more, in a seeded order."""
    folder = unpacked("fortunes") / "usr/share/games/fortunes"
    files = [folder / name for name in TEXTS[part]]
    found = [entry.split() for file in files for entry in file.read_text("utf-8").split("\n%\n")]
    texts = [" ".join(words) for words in found if len(words) >= 20]
    return [texts[number] for number in np.random.default_rng(0).permutation(len(texts))]


def tokenizer(repository: str) -> Callable[[str], Array]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    loaded = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    loaded.no_padding()
    return lambda text: np.array([loaded.encode(text).ids], np.int64)


def sentences(_: Model, part: str) -> Iterator[Feed]:
    tokenize = tokenizer("Xenova/all-MiniLM-L6-v2")
    for text in passages(part)[: PASSAGES[part]]:
        ids = tokenize(text)
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def prompts(model: Model, part: str) -> Iterator[Feed]:
    """Consecutive windows of the passages, each with an empty cache."""
    ids = tokenizer("openai-community/gpt2")("\n".join(passages(part)))
    blank = model.feed({"batch": 1, "seq": TOKENS, "past": 0})
    for start in range(0, WINDOWS[part] * TOKENS, TOKENS):
        yield blank | {"input_ids": ids[:, start : start + TOKENS]}


MAKERS = {"resnet18": crops, "resnet50": crops, "mobilenet_v2": crops, "minilm": sentences, "gpt2": prompts}


def samples_folder(model: Model, part: str) -> Path:
    def write(folder: Path) -> None:
        for number, feed in enumerate(MAKERS[model.file](model, part)):
            np.savez(folder / f"{number:03}.npz", allow_pickle=False, **feed)

    return make_folder(model.fetch().with_name(part), write)


def read_samples(model: Model, part: str) -> Iterator[Feed]:
    for path in sorted(samples_folder(model, part).iterdir()):
        with np.load(path) as arrays:
            yield dict(arrays)


def main() -> None:
    argparse.ArgumentParser(prog="python -m bench.samples", description=__doc__).parse_args()
    for name in MAKERS:
        for part in CALIBRATION, VALIDATION:
            print(samples_folder(MODELS[name], part))


if __name__ == "__main__":
    main()
