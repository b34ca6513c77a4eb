"""nnc run, and the data files that the command reads and writes."""

import io
import json
import os
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import small_models as models
from onnx import numpy_helper

CUBE = np.arange(24).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def _working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def artifacts(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("artifacts")
    sources = {
        "float": models.transpose(np.float32),
        "int16": models.transpose(np.int16),
        "lookup": models.lookup(),
    }
    for name, model in sources.items():
        cli("compile", models.save(model, folder / f"{name}.onnx"), "-o", folder / name)
    return folder


@pytest.fixture
def run(cli):
    def outputs(model, *inputs):
        cli("run", model, *(f"--input={argument}" for argument in inputs), "-o", "out.npz")
        with np.load("out.npz") as saved:
            return dict(saved)

    return outputs


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def write_pb(path, array, name=None):
    Path(path).write_bytes(numpy_helper.from_array(array, name).SerializeToString())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_every_kind_of_npy(run, artifacts, version, dtype, order):
    Path("x.npy").write_bytes(npy_bytes(CUBE.astype(dtype, order=order), version))
    np.testing.assert_array_equal(
        run(artifacts / "float", "x.npy")["y"], CUBE.T.astype(np.float32), strict=True
    )


@pytest.mark.parametrize("form", ["stored", "compressed", "named", "pb", "folder"])
def test_every_way_to_give_two_inputs(run, artifacts, form):
    ids, mask = np.array([[1, 9, 4]]), np.array([[1, 0, 1]])
    np.savez("stored.npz", mask=mask, ids=ids)
    np.savez_compressed("compressed.npz", mask=mask, ids=ids)
    np.save("a=b.npy", ids)
    write_pb("ids.pb", ids, "ids")
    write_pb("mask.pb", mask, "mask")
    os.mkdir("test_data_set_0")
    write_pb("test_data_set_0/input_0.pb", ids)
    write_pb("test_data_set_0/input_1.pb", mask)
    arguments = {
        "named": ["ids=a=b.npy", "mask=stored.npz"],
        "pb": ["mask.pb", "ids.pb"],
        "folder": ["test_data_set_0"],
    }
    outputs = run(artifacts / "lookup", *arguments.get(form, [f"{form}.npz"]))
    np.testing.assert_array_equal(outputs["found"], models.TABLE[ids])
    np.testing.assert_array_equal(outputs["masked"], [[1, 0, 4]])


def test_zip64(run, artifacts, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    np.savez("x.npz", x=CUBE.astype(np.float32))
    assert b"PK\6\6" in Path("x.npz").read_bytes()
    np.testing.assert_array_equal(run(artifacts / "float", "x.npz")["y"], CUBE.T)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint64, np.float16, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_other_types_pass_through(cli, run, dtype):
    x = (np.arange(15).reshape(1, 3, 5) % 7).astype(dtype)
    np.save("x.npy", x)
    write_pb("x.pb", x)
    cli("compile", models.save(models.transpose(dtype), Path("model.onnx")))
    for file in ("x.npy", "x.pb"):
        np.testing.assert_array_equal(run("model.so", file)["y"].view(dtype), x.T, strict=True)
    [summary] = json.loads(cli("run", "model.so", "--input", "x.npy", "--json").stdout)["outputs"]
    assert summary["dtype"] == x.dtype.name and summary["max"] == float(x.max())


def test_conversions_are_announced(cli, artifacts):
    np.save("x.npy", CUBE - 5)
    done = cli("run", artifacts / "int16", "--input", "x.npy", "-o", "y.npy")
    assert "converted input 'x' from int64 to int16" in done.stderr
    np.testing.assert_array_equal(np.load("y.npy"), (CUBE.T - 5).astype(np.int16), strict=True)
    quiet = cli("run", artifacts / "int16", "--input", "x.npy", "-o", "-", "--quiet", text=False)
    assert quiet.stderr == b""
    np.testing.assert_array_equal(np.load(io.BytesIO(quiet.stdout))["y"], CUBE.T - 5)


def test_an_archive_of_zeros_is_not_too_small_for_its_contents(run, artifacts):
    np.savez_compressed("x.npz", x=np.zeros((256, 256, 128), np.int16))
    (output,) = run(artifacts / "int16", "x.npz").values()
    assert output.size == 256 * 256 * 128 and not output.any()


def test_the_summary(cli, artifacts):
    np.save("x.npy", np.float32([[[np.nan, -1, 2, 3, 4, 5, 11]]]))
    assert cli("run", artifacts / "float", "--input", "x.npy").stdout == (
        "y: float32 [7, 1, 1]\n  nan, -1, 2, 3, 4, 5, ...\n  min -1, max 11, mean 4, and 1 NaN or infinite\n"
    )
    np.save("x.npy", np.zeros((2, 0, 1), np.float32))
    [empty] = json.loads(cli("run", artifacts / "float", "--input", "x.npy", "--json").stdout)["outputs"]
    assert empty["shape"] == [1, 0, 2] and empty["mean"] is None


def npz_with_a_flipped_bit():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", npy_bytes(CUBE))
    return file.getvalue().replace(b"\x17\0\0\0\0\0\0\0", b"\x16\0\0\0\0\0\0\0")


def npz_that_claims_a_terabyte():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_bytes(CUBE))
        archive.getinfo("x.npy").file_size = 10**12
    return file.getvalue()


BAD_FILES = {
    "is not an .npy": b"<html>",
    "cut short": npy_bytes(CUBE)[:-1],
    "is cut short": npy_bytes(CUBE)[:40],
    "header is damaged": npy_bytes(CUBE).replace(b"(2, 3, 4)", b"(2,-3, 4)"),
    "its shape needs": npy_bytes(CUBE).replace(
        b"(2, 3, 4), }" + b" " * 20, b"(9999999999, 9999999999, 4), }  "
    ),
    "version 9": npy_bytes(CUBE).replace(b"NUMPY\x01", b"NUMPY\x09"),
    "only real numbers": npy_bytes(CUBE.astype(object)),
    "records": npy_bytes(np.zeros(1, "i2,i2")),
    "limit of 16": npy_bytes(np.zeros([1] * 17)),
    "is float32, but the model takes int16": npy_bytes(CUBE.astype(np.float32)),
    "holds 34000, which does not fit": npy_bytes(CUBE * 2000),
    "does not fit": npy_bytes(np.full((1, 1, 1), 2**64 - 1, np.uint64)),
    "archive is damaged": b"PK\x03\x04",
    "member x.npy: it is damaged": npz_with_a_flipped_bit(),
    "more than the archive can hold": npz_that_claims_a_terabyte(),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_are_named_and_keep_the_earlier_output(cli, artifacts, message):
    Path("bad.npy").write_bytes(BAD_FILES[message])
    Path("out.npz").write_bytes(b"earlier")
    done = cli("run", artifacts / "int16", "--input", "bad.npy", "-o", "out.npz", status=1)
    assert message in done.stderr and "bad.npy" in done.stderr and done.stdout == ""
    assert Path("out.npz").read_bytes() == b"earlier" and sorted(os.listdir()) == ["bad.npy", "out.npz"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("ones.npy", "say which input it is"),
        ("ids=ones.npy", "missing input: 'mask'"),
        ("idz=ones.npy", "no input 'idz' (did you mean 'ids'?); its inputs are 'ids', 'mask'"),
        ("ids=absent.npy", "absent.npy: No such file"),
        ("ids=ones.npy ids=ones.npy", "given twice"),
        ("ids=ones.npy mask=longer.npy", "calls both 'seq'"),
        ("ids=flat.npy mask=ones.npy", "has rank 1"),
        ("ids=tens.npy mask=ones.npy", "embedding"),
        (".", "flat.npy: say which input"),
    ],
)
def test_wrong_inputs(cli, artifacts, inputs, message):
    for name, value in {"ones": [[1, 1]], "longer": [[1, 1, 1]], "flat": [1, 1], "tens": [[1, 10]]}.items():
        np.save(name, value)
    arguments = [f"--input={argument}" for argument in inputs.split()]
    assert message in cli("run", artifacts / "lookup", *arguments, status=1).stderr


def test_constants_come_from_files_and_cannot_be_fed(cli, run, artifacts):
    np.save("ids.npy", [[2, 3]])
    cli(
        "compile",
        artifacts / "lookup.onnx",
        "--const",
        "mask=@ids.npy",
        "--outputs",
        "masked",
        "-o",
        "fixed.so",
    )
    assert {name: value.tolist() for name, value in run("fixed.so", "ids.npy").items()} == {
        "masked": [[4, 9]]
    }
    assert "is a constant" in cli("run", "fixed.so", "--input", "mask=ids.npy", status=1).stderr


def test_names_stay_text(cli):
    name, output = "a=b,c:0", '/"\x1b[31m%s\té?'
    model = models.transpose(np.float32, name, output).SerializeToString()
    Path("model.onnx").write_bytes(model.replace("é?".encode(), "é".encode() + b"\xff"))
    np.save("x.npy", CUBE.astype(np.float32))
    arguments = ["run", "model.onnx", "--input", f"{name}=x.npy"]
    shown = '/"\\x1b[31m%s\\x09é\\xff'
    assert cli(*arguments).stdout.startswith(f"{shown}: float32")
    assert json.loads(cli(*arguments, "--json").stdout)["outputs"][0]["name"] == shown
