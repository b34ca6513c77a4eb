"""The forms of --calibrate and --validate, on the command line and in Python, and what is refused."""

import json
import os

import numpy as np
import onnx
import pytest
from lossy_models import WIDTH, classifier, noise, on_a_terminal, two_inputs
from onnx import numpy_helper

import nnc

X, IDS = noise(6, WIDTH), np.arange(6)
FEEDS = [{"x": X[k : k + 1], "ids": IDS[k : k + 1]} for k in range(6)]
LOSSY = ["--quantize", "int8-weights"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(two_inputs(), "two.onnx")
    onnx.save(classifier(), "one.onnx")
    return tmp_path


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The l2 error over X and IDS, as NumPy finds it."""
    path, outputs = tmp_path_factory.mktemp("builds") / "model.so", []
    for mode in None, "int8-weights":
        nnc.compile(two_inputs(), path, quantize=mode, no_report=True)
        outputs += nnc.load(path).run(None, {"x": X, "ids": IDS})
    return np.mean(np.linalg.norm(outputs[1] - outputs[0], axis=1) / np.linalg.norm(outputs[0], axis=1))


def one_archive():
    np.savez("all.npz", x=X, ids=IDS)
    return ["all.npz"]


def named_arrays():
    np.save("x.npy", X.astype("d"))
    np.save("ids.npy", IDS)
    return ["x=x.npy", "ids=ids.npy"]


def stacked_batches():
    np.savez_compressed("all.npz", x=X[:, None], ids=IDS[:, None])
    return ["all.npz"]


def folder_of_archives():
    os.mkdir("samples")
    for number, feed in enumerate(FEEDS):
        np.savez(f"samples/{number}.npz", **feed)
    with open("samples/README", "w") as file:
        file.write("not a sample")
    return ["samples"]


def a_folder_for_each_input():
    for name in "x", "ids":
        os.mkdir(name)
        for number, feed in enumerate(FEEDS):
            np.save(f"{name}/{number}.npy", feed[name])
    return ["x=x", "ids=ids/"]


def folder_of_test_data_sets():
    for number, feed in enumerate(FEEDS):
        os.makedirs(f"sets/test_data_set_{number}")
        for k, array in enumerate(feed.values()):
            onnx.save_tensor(numpy_helper.from_array(array), f"sets/test_data_set_{number}/input_{k}.pb")
    return ["sets"]


@pytest.mark.parametrize(
    "write",
    [
        one_archive,
        named_arrays,
        stacked_batches,
        folder_of_archives,
        a_folder_for_each_input,
        folder_of_test_data_sets,
    ],
)
def test_every_form_gives_the_same_samples(cli, expected, write):
    flags = [f"--validate={argument}" for argument in write()]
    error = json.loads(cli("compile", "two.onnx", *LOSSY, *flags, "--json").stdout)["lossy"]["error"]
    assert (error["samples"], error["l2"]) == (6, pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize(
    "samples",
    [lambda: {"x": X, "ids": IDS}, lambda: FEEDS, lambda: iter(FEEDS), lambda: folder_of_archives()[0]],
    ids=["arrays", "list", "iterator", "path"],
)
def test_python_takes_arrays_and_feeds(expected, samples):
    error = nnc.compile("two.onnx", "two.so", quantize="int8-weights", validate=samples())["lossy"]["error"]
    assert (error["samples"], error["l2"]) == (6, pytest.approx(expected, rel=1e-3))


def test_an_array_is_cut_into_batches_of_a_fixed_size():
    report = nnc.compile(classifier(batch=2), "two.so", quantize="int8-weights", validate=X)["lossy"]
    assert (report["error"]["samples"], report["latency"]["shapes"]) == (3, {"x": [2, WIDTH]})


def spoilt(value):
    x = X.copy()
    x[4, 7] = value
    return x


@pytest.mark.parametrize("option", ["--calibrate", "--validate"])
@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": spoilt(np.nan), "ids": IDS}, ["sample 4 of bad.npz", "'x' holds NaN, at element 7"]),
        ({"x": spoilt(-np.inf), "ids": IDS}, ["sample 4 of bad.npz", "an infinity"]),
        ({"x": X[:, 1:], "ids": IDS}, ["sample 0 of bad.npz", "'x'", "63"]),
        ({"x": X.astype(np.int32), "ids": IDS}, ["sample 0 of bad.npz", "'x'", "int32"]),
        ({"x": X[:0], "ids": IDS[:0]}, ["bad.npz", "is empty"]),
        ({"x": X, "ids": IDS[:4]}, ["bad.npz", "6 samples of 'x', but 4 of 'ids'"]),
        ({"x": X}, ["bad.npz", "missing input", "ids"]),
        ({"x": X, "ids": IDS + 5}, ["sample 5 of bad.npz", "out of range"]),
    ],
)
def test_bad_samples_are_refused_by_name(cli, folder, option, arrays, words):
    np.savez("bad.npz", **arrays)
    mode = "int8" if option == "--calibrate" else "int8-weights"
    message = cli("compile", "two.onnx", "--quantize", mode, option, "bad.npz", status=1).stderr
    assert [word for word in words if word not in message] == [], message
    assert sorted(path.name for path in folder.iterdir()) == ["bad.npz", "one.onnx", "two.onnx"]


def test_a_bad_file_in_a_folder_is_named(cli):
    np.savez(f"{folder_of_archives()[0]}/3.npz", x=spoilt(np.nan), ids=IDS)
    assert (
        "samples/3.npz: input 'x' holds NaN"
        in cli("compile", "two.onnx", *LOSSY, "--validate", "samples", status=1).stderr
    )


@pytest.mark.parametrize(("path", "words"), [("nothing.npy", "No such file"), ("empty", "holds no samples")])
def test_missing_samples_are_refused(cli, path, words):
    os.mkdir("empty")
    message = cli("compile", "one.onnx", *LOSSY, "--calibrate", path, status=1).stderr
    assert path in message
    assert words in message


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        ([X[:1], spoilt(np.nan)], "^validate/1.npy: input 'x' holds NaN"),
        (iter([]), "holds no samples"),
        ([{"x": object()}], "cannot compile"),
    ],
)
def test_python_refuses_bad_samples(samples, words):
    with pytest.raises(nnc.Error, match=words):
        nnc.compile("one.onnx", "one.so", quantize="int8-weights", validate=samples)


def test_only_a_terminal_gets_a_progress_bar(cli, build):
    arguments = ["compile", "two.onnx", *LOSSY, "--validate", *one_archive()]
    assert cli(*arguments).stderr == ""
    assert "validating [############............]  50% 4 of 6" in on_a_terminal([build / "nnc", *arguments])
