"""The models as ONNX Runtime's quantizer writes them: weights by channel in int8, activations in uint8.

Each is kept beside its model's folder, in NAME_STYLE. Run as a program, this makes them all.
"""

import argparse
import logging
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from bench.models import FOLDER, MODELS, Model
from bench.samples import CALIBRATION, make_folder, read_samples

PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Style:
    form: str  # qdq, qoperator or dynamic
    reduce_range: bool  # Weights of 7 bits, without which ONNX Runtime's sums saturate on AVX2.

    @property
    def name(self) -> str:
        return self.form if self.reduce_range else f"{self.form}_full"


QDQ, QOPERATOR, DYNAMIC = (Style(form, reduce_range=True) for form in ("qdq", "qoperator", "dynamic"))
FULL_QDQ, FULL_DYNAMIC = (Style(form, reduce_range=False) for form in ("qdq", "dynamic"))

RACED = {"resnet50": [QDQ, QOPERATOR], "mobilenet_v2": [QDQ, QOPERATOR], "minilm": [DYNAMIC]}


def is_text(model: Model) -> bool:
    return "input_ids" in model.inputs


def quantize(name: str, style: Style, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    model, prepared = MODELS[name], path.parent.with_name("prepared.onnx")
    source = onnx.load(model.fetch())
    opset = next(entry.version for entry in source.opset_import if not entry.domain)
    if style.form != "dynamic" and opset < PER_CHANNEL_OPSET:
        source = onnx.version_converter.convert_version(source, PER_CHANNEL_OPSET)
    onnx.save(source, prepared)  # In one file, or the next step loses the weights.
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    shared = {"per_channel": True, "reduce_range": style.reduce_range}
    if style.form == "dynamic":
        quantization.quantize_dynamic(prepared, path, **shared)
        return
    samples = read_samples(model, CALIBRATION)
    quantization.quantize_static(
        prepared,
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quantization.QuantFormat.QDQ if style.form == "qdq" else quantization.QuantFormat.QOperator,
        # A transformer whose masks and norms are quantized too is of no use.
        op_types_to_quantize=["MatMul", "Gemm", "Gather"] if is_text(model) else None,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"MatMulConstBOnly": True},
        **shared,
    )


def quantized_file(model: Model, style: Style) -> Path:
    """The quantizer gets a process of its own, so that none of its threads stay for the timings."""

    def write(folder: Path) -> None:
        print(f"Quantizing {model.name} with ONNX Runtime: {style.name}", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(quantize, model.name, style, folder / "model.onnx").result()

    return make_folder(FOLDER / f"{model.file}_{style.name}", write) / "model.onnx"


def main() -> None:
    argparse.ArgumentParser(prog="python -m bench.quantized.files", description=__doc__).parse_args()
    for name, styles in RACED.items():
        for style in styles:
            print(quantized_file(MODELS[name], style), flush=True)


if __name__ == "__main__":
    main()
