"""Writes the first inputs of each fuzz target into FOLDER/model, FOLDER/npy and FOLDER/npz."""

import io
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

LARGEST_SEED = 8192
TYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", "<f4", ">f8", "c8", "U2", "i1,f4"]


def with_constants(model, folder, first):
    """Turns the inputs from `first` on into weights, which reaches the importer's folding."""
    tensors = [onnx.load_tensor(file) for file in sorted(folder.glob("test_data_set_0/input_*.pb"))]
    for port, tensor in list(zip(model.graph.input, tensors, strict=False))[first:]:
        tensor.name = port.name
        model.graph.initializer.append(tensor)
        model.graph.input.remove(port)
    return model


def with_named_sizes(model):
    for port in model.graph.input:
        for dimension in port.type.tensor_type.shape.dim:
            dimension.dim_param = f"n{dimension.dim_value}"
    return model


def with_external_data(model, folder):
    (folder / "weights").unlink(missing_ok=True)
    model.graph.initializer.append(numpy_helper.from_array(np.ones((3, 4, 5), np.float32), "y"))
    del model.graph.input[1]
    onnx.save(model, folder / "input.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return model


def models(folder):
    tests = Path(onnx.__file__).parent / "backend/test/data"
    yield with_external_data(onnx.load(tests / "node/test_add/model.onnx"), folder)
    for file in sorted(tests.glob("*/*/model.onnx")):
        yield onnx.load(file)
        yield with_named_sizes(onnx.load(file))
        if all(port.type.HasField("tensor_type") for port in onnx.load(file).graph.input):
            yield with_constants(onnx.load(file), file.parent, 0)
            yield with_named_sizes(with_constants(onnx.load(file), file.parent, 1))


def arrays():
    for dtype in [*TYPES, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4]:
        for shape in [(), (0, 2), (2, 3, 2)]:
            yield np.ones(shape, dtype)
    yield np.asfortranarray(np.ones((2, 3, 4), ">f4"))


def saved(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def write(folder, seeds):
    folder.mkdir(exist_ok=True)
    for number, seed in enumerate(dict.fromkeys(seeds)):
        if len(seed) <= LARGEST_SEED:
            (folder / f"seed{number}").write_bytes(seed)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "model", (model.SerializeToString() for model in models(folder)))
    write(folder / "npy", (saved(np.lib.format.write_array, a, (v, 0)) for a in arrays() for v in (1, 2, 3)))
    savers = [np.savez, np.savez_compressed]
    write(folder / "npz", (saved(save, x=a, y=np.arange(3)) for a in arrays() for save in savers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
