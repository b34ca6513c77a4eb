"""Compiling for CUDA: its options, its source, and what NVIDIA's assembler makes of that."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import small_models
from bare_cuda import assembler_report, run_nvrtc
from onnx import TensorProto, helper, numpy_helper
from onnx_models import parse, run, run_reference

import nnc
import nnc.backend

pytestmark = pytest.mark.cuda

RANDOM = np.random.default_rng(0)


def weighted(graph, **shapes):
    model = parse(graph)
    for name, shape in shapes.items():
        values = RANDOM.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))
        model.graph.initializer.append(
            helper.make_tensor(name, TensorProto.FLOAT, shape, values.tobytes(), True)
        )
    return model


def product():
    return weighted("(float[40, 192] x) => (y) { y = MatMul(x, w) }", w=(192, 48))


def every_tuned_template():
    """With dynamic sizes, which take the most registers, and so with each kernel that the host may choose."""
    graph = """(float[n, 64, h, w] image, float[b, s, 128] x, float[b, 1, 1, s] mask) => (pooled, narrow, y)
        <int64[4] heads = {0, 0, 2, 64}, int64[3] whole = {0, 0, 128}> {
        a = Conv <pads = [1, 1, 1, 1]> (image, window)
        c = Conv <pads = [1, 1, 1, 1], group = 128> (a, depthwise)
        d = Conv (c, pointwise)  e = Add(d, a)  f = Relu(e)
        pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (f)
        narrow = Conv (f, squeeze)
        p = MatMul(x, projection)  r = Reshape(p, heads)
        q = Transpose <perm = [0, 2, 1, 3]> (r)  k = Transpose <perm = [0, 2, 3, 1]> (r)
        scores = MatMul(q, k)  masked = Add(scores, mask)  weights = Softmax(masked)
        mixed = MatMul(weights, q)  t = Transpose <perm = [0, 2, 1, 3]> (mixed)
        u = Reshape(t, whole)  v = LayerNormalization(u, scale)
        z = MatMul(v, projection)  g = Gelu(z)  y = Softmax(g) }"""
    shapes = {"window": (128, 64, 3, 3), "depthwise": (128, 1, 3, 3), "pointwise": (128, 128, 1, 1)}
    return weighted(graph, **shapes, squeeze=(96, 128, 1, 1), projection=(128, 128), scale=(128,))


def source_of(cli, tmp_path, model, *flags):
    path = small_models.save(model, tmp_path / "model.onnx")
    return cli("compile", path, "--target", "cuda", "--emit", "cuda", *flags).stdout


SETTINGS = [(90, []), (90, ["--quantize", "fp16"])]
if os.environ.get("NNC_TEST_FULL"):
    SETTINGS += [(80, flags) for _, flags in SETTINGS]
    SETTINGS += [(90, ["--tf32"]), (80, ["--quantize", "bf16"]), (75, []), (120, [])]


@pytest.mark.parametrize(("architecture", "flags"), SETTINGS)
def test_tuned_templates_do_not_spill(cli, tmp_path, architecture, flags):
    source = source_of(cli, tmp_path, every_tuned_template(), "--arch", f"sm_{architecture}", *flags)
    report = assembler_report(source, architecture)
    kinds = {re.sub(r"_\d+_[^_]+$", "", name) for name in report}
    wanted = {"depthwise", "reduce", "norm", "softmax", "attention", "attention_row", "matmul_row"}
    assert kinds >= wanted | {f"{op}_128x{128 if flags else 64}" for op in ("conv", "matmul")}
    assert {name: stack for name, stack in report.items() if stack} == {}


def every_quantized_template():
    graph = """(uint8[n, 64, h, w] image, int8[rows, 256] bytes, float[rows, 256] x) => (e, sums, y)
        <float scale = {0.01}, uint8 zero = {119}, int8 none = {0}> {
        a = QLinearConv <pads = [1, 1, 1, 1]> (image, scale, zero, window, scale, none, scale, zero)
        c = QLinearConv <pads = [1, 1, 1, 1], group = 128>
            (a, scale, zero, depthwise, scale, none, scale, zero)
        e = QLinearConv (c, scale, zero, pointwise, scale, none, scale, zero)
        sums = MatMulInteger(bytes, square)
        first = DequantizeLinear(square, scale)  hidden = MatMul(x, first)
        y = com.microsoft.MatMulNBits <K = 256, N = 256, block_size = 32> (hidden, nibbles, scales) }"""
    model = parse(graph, 21, ', "com.microsoft" : 1')
    shapes = {
        "window": (128, 64, 3, 3),
        "depthwise": (128, 1, 3, 3),
        "pointwise": (128, 128, 1, 1),
        "square": (256, 256),
    }
    arrays = {name: RANDOM.integers(-128, 128, shape, np.int8) for name, shape in shapes.items()}
    arrays |= {
        "nibbles": RANDOM.integers(0, 256, (256, 8, 16), np.uint8),
        "scales": RANDOM.random(2048, np.float32),
    }
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


@pytest.mark.parametrize("architecture", [75, 80, 90, 120] if os.environ.get("NNC_TEST_FULL") else [90])
def test_quantized_templates_do_not_spill(cli, tmp_path, architecture):
    source = source_of(cli, tmp_path, every_quantized_template(), "--arch", f"sm_{architecture}")
    report = assembler_report(source, architecture)
    assert {re.sub(r"_\d+_[^_]+$", "", name) for name in report} >= {"depthwise", "matmul_row", "matmul_dots"}
    assert {name: stack for name, stack in report.items() if stack} == {}


@pytest.mark.parametrize(("architecture", "shape"), [(75, "m8n8k16"), (80, "m16n8k32")])
def test_bytes_get_tensor_cores_without_a_flag(cli, tmp_path, architecture, shape):
    model = parse("(uint8[40, 64] a, int8[64, 48] b) => (y) { y = MatMulInteger(a, b) }")
    (ptx,) = run_nvrtc(source_of(cli, tmp_path, model, "--arch", f"sm_{architecture}"), architecture, "PTX")
    assert set(re.findall(r"mma\.sync\.aligned\.(\S+)", ptx.decode())) == {f"{shape}.row.col.s32.u8.s8.s32"}


def test_a_spill_is_noticed(cli, tmp_path):
    source = source_of(cli, tmp_path, every_tuned_template(), "--dim", "n=64", "--keep-output", "a")
    crowded = source.replace("resident = 2", "resident = 8")
    assert crowded != source and any(assembler_report(crowded, 90).values())


@pytest.mark.parametrize(
    ("flags", "element", "tensor_cores", "errors"),
    [
        ([], "float", "false", (0, 1e-6)),
        (["--tf32"], "float", "true", (1e-5, 1e-3)),
        (["--quantize", "fp16"], "f16", "true", (1e-5, 1e-3)),
        (["--quantize", "bf16"], "bf16", "true", (1e-3, 1e-2)),
        (["--quantize", "fp16", "--arch", "sm_75"], "float", "false", (1e-5, 1e-3)),
    ],
)
def test_only_a_flag_brings_tensor_cores(cli, tmp_path, flags, element, tensor_cores, errors):
    model, x = product(), RANDOM.standard_normal((40, 192), np.float32)
    source = source_of(cli, tmp_path, model, *flags)
    assert f"using Element = {element};" in source and f"tensor_cores = {tensor_cores};" in source
    cli("compile", tmp_path / "model.onnx", "--target", "cuda", *flags, "-o", tmp_path / "model.so")
    (y,), (wanted,) = nnc.load(tmp_path / "model.so").run(None, {"x": x}), run_reference(model, {"x": x})
    assert errors[0] <= np.linalg.norm(y - wanted) / np.linalg.norm(wanted) < errors[1]


def test_names_stay_text(cli, tmp_path):
    name = 'a\n#error "out"\\\n??/ */ \xe9'
    node = helper.make_node("Relu", ["x"], ["y"], name)
    source = source_of(
        cli, tmp_path, small_models.make([node], [("x", TensorProto.FLOAT, [name + "\\"])], ["y"])
    )
    assert source.isascii() and list(assembler_report(source, 90)) == ["map_0_N"]


@pytest.mark.skipif(not os.environ.get("NNC_TEST_FULL"), reason="takes 4 GB, so only in make test-full")
def test_positions_beyond_32_bits(tmp_path):
    graph = """(uint8[rows, 65536] x, int64[3] picks) => (gathered, summed, multiplied)
        <int64[2] starts = {0, 65520}, int64[2] ends = {40000, 65536}, int64[2] axes = {0, 1},
         int64[2] steps = {1024, 1}> {
        rows = Gather(x, picks)  gathered = ReduceMax(rows, axes)
        part = Slice(x, starts, ends, axes, steps)  wide = Cast <to = 1> (part)
        summed = ReduceSum(wide)  multiplied = MatMul(wide, w) }"""
    model = weighted(graph, w=(16, 8))
    x = np.zeros((32769, 65536), np.uint8)  # its last row starts at 2 ** 31
    x[-1, -16:] = np.arange(16)
    w = np.frombuffer(model.graph.initializer[-1].raw_data, np.float32).reshape(16, 8)
    for options in ({}, {"dim": {"rows": len(x)}}):
        nnc.compile(model, tmp_path / "model.so", target="cuda", **options)
        feed = {"x": x, "picks": np.array([0, len(x) - 1, 5])}
        gathered, summed, multiplied = nnc.load(tmp_path / "model.so").run(None, feed)
        assert gathered.item() == 15 and summed.item() == 120
        np.testing.assert_allclose(multiplied, x[::1024, -16:] @ w, 1e-5)


@pytest.fixture
def compile_product(cli, tmp_path):
    path = small_models.save(product(), tmp_path / "model.onnx")
    return lambda *flags, **how: cli(
        "compile", path, "--target", "cuda", "-o", tmp_path / "model.so", *flags, **how
    )


@pytest.mark.parametrize(
    ("settings", "flags", "chosen"),
    [
        ({"architecture": 86}, [], "sm_86"),
        ({"devices": 0}, [], "sm_80,sm_90"),
        ({}, ["--arch", "sm_90,sm_75,sm_90"], "sm_75,sm_90"),
    ],
)
def test_the_architectures(compile_product, stand_in, settings, flags, chosen):
    stand_in.set(**settings)
    assert json.loads(compile_product("--json", "-O0", *flags).stdout)["arch"] == chosen


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch", "sm_61"], "sm_61 is too old"),
        (["--arch", "sm_99"], "cannot compile for sm_99"),
        (["--arch", "sm_75", "--tf32"], "--tf32 needs sm_80 or later"),
    ],
)
def test_an_impossible_architecture(compile_product, tmp_path, flags, message):
    assert message in compile_product(*flags, status=1).stderr
    assert not (tmp_path / "model.so").exists()


def test_without_nvrtc_only_cuda_artifacts_fail(cli, compile_product, tmp_path, monkeypatch):
    monkeypatch.setenv("NNC_NVRTC", str(tmp_path / "absent.so"))
    message = compile_product(status=1).stderr
    assert "NNC_NVRTC" in message and "pip install nvidia-cuda-nvrtc" in message
    assert "KERNEL(matmul" in compile_product("--emit", "cuda", "-o", "-").stdout
    cli("compile", tmp_path / "model.onnx", "--target=cpu", "-o", tmp_path / "cpu.so")


def test_the_artifact_links_to_nothing_and_comes_out_the_same(compile_product, tmp_path):
    compile_product()
    first = (tmp_path / "model.so").read_bytes()
    dynamic = subprocess.run(
        ["readelf", "-d", tmp_path / "model.so"], capture_output=True, text=True, check=True
    )
    assert "NEEDED" not in dynamic.stdout
    compile_product()
    assert (tmp_path / "model.so").read_bytes() == first


@pytest.mark.parametrize("gpus", [0, 1])
def test_the_report_says_where_it_was_measured(compile_product, stand_in, tmp_path, gpus):
    stand_in.set(devices=gpus)
    np.save(tmp_path / "x.npy", RANDOM.standard_normal((40, 192), np.float32))
    flags = ["--quantize", "fp16", "--arch", "sm_90", "--validate", tmp_path / "x.npy", "--json"]
    lossy = json.loads(compile_product(*flags).stdout)["lossy"]
    assert 1e-5 < lossy["error"]["l2"] < 1e-3
    assert (lossy["error"]["on_target"], lossy["latency"] is not None) == (bool(gpus), bool(gpus))
    assert lossy["unmeasured"] == ({} if gpus else {"latency": "there is no GPU here"})


def test_tuning_needs_a_gpu(compile_product, stand_in):
    stand_in.set(devices=0)
    assert "there is no GPU here" in compile_product("-O3", "--no-cache").stderr


def test_tuning_times_candidates_on_the_gpu(cli, compile_product, tmp_path, monkeypatch):
    monkeypatch.setenv("NNC_CACHE_DIR", str(tmp_path / "cache"))
    seconds = "600" if os.environ.get("NNC_TEST_FULL") else "10"
    tuning = json.loads(compile_product("-O3", "--json", "--tune-time", seconds).stdout)["tuning"]
    assert tuning["problem"] is None and tuning["timed"] + tuning["unfinished"] == 1
    records = [json.loads(path.read_text()) for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    trials = {name for record in records for name in record["trials"]}
    assert tuning["unfinished"] or {"64x64", "no-splits", "128x128"} <= trials
    assert not any("tile" in name or "cache" in name for name in trials)  # those are the CPU's


def test_slices_that_differ_in_their_start_share_a_kernel(cli, tmp_path):
    steps = [f"at{i} = Constant <value = int64 {{{i}}}> ()  x{i} = Gather(x, at{i})" for i in range(1, 21)]
    steps += [f"s{i} = Add(h{i - 1}, x{i})  h{i} = MatMul(s{i}, w)" for i in range(1, 21)]
    model = weighted(f"(float[21, 1, 64] x, float[1, 64] h0) => (h20) {{ {' '.join(steps)} }}", w=(64, 64))
    assert source_of(cli, tmp_path, model).count("\nKERNEL(") <= 5
    feed = {"x": RANDOM.standard_normal((21, 1, 64), np.float32), "h0": np.zeros((1, 64), np.float32)}
    np.testing.assert_allclose(run(model, feed, target="cuda")[0], run_reference(model, feed)[0], 1e-4, 1e-4)


def test_the_host_hears_of_a_failed_check_before_it_trusts_a_size():
    graph = """(int64[1] lengths, float[1, 2] first, float[1, 3, 2] x) => (last, y) {
        last, y = Scan <num_scan_inputs = 1, body = step (float[2] a, float[2] b) => (c, d) {
            c = Add(a, b)  d = Neg(c) }> (lengths, first, x) }"""
    model = nnc.backend.prepare(parse(graph, opset=8), target="cuda")
    first, x = np.zeros((1, 2), np.float32), np.ones((1, 3, 2), np.float32)
    with pytest.raises(nnc.Error, match="a length is 3000"):
        model.run([np.array([3000]), first, x])
    np.testing.assert_array_equal(model.run([np.array([2]), first, x])[0], [[2, 2]])


def test_a_result_never_overwrites_the_positions_that_it_loads_from():
    graph = """(double[4, 100] x) => (y) <int64[1] k = {7}, int64 axis = {1}> {
        values, positions = TopK(x, k)  y = CumSum(values, axis) }"""
    x = np.linspace(1, 2, 400).reshape(4, 100)
    (y,) = run(parse(graph), {"x": x}, target="cuda", O=1)
    np.testing.assert_allclose(y, x[:, :-8:-1].cumsum(1))
