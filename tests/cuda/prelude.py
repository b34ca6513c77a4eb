"""Holds each function of hardware.cuh to its plain definition, on whatever driver is libcuda.so.1.

`python tests/cuda/prelude.py` needs only NumPy, NVRTC and sm_80 or later. On a GPU it is what shows that the
stand-in and the kernels are not wrong in the same way.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from bare_cuda import MAX_SHARED_BYTES, CudaError, Gpu
from numpy.testing import assert_array_equal

KERNELS = Path(__file__).with_suffix(".cu").read_text()


def random_words(shape, dtype=np.uint32, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)


def indices(gpu, kernel):
    found = gpu.run(kernel("indices"), np.zeros((5, 96, 2), np.int32), blocks=5, threads=96)
    assert_array_equal(found, np.moveaxis(np.indices((5, 96)), 0, -1))


def shared_memory_and_barrier(gpu, kernel):
    data = random_words((3, 99 * 256))
    gpu.cuFuncSetAttribute(kernel("reverse"), MAX_SHARED_BYTES, data[0].nbytes)
    found = gpu.run(kernel("reverse"), data, blocks=3, threads=256, shared_bytes=data[0].nbytes)
    assert_array_equal(found, data[:, ::-1])


def store_words(gpu, kernel):
    found = gpu.run(kernel("store"), np.zeros(512, np.uint32), blocks=2, threads=64)
    assert_array_equal(found, np.arange(512))


def shuffle_word(gpu, kernel):
    words, lanes = random_words((8, 32)), (random_words((8, 32), seed=1) % 32).astype(np.int32)
    found = gpu.run(kernel("shuffle"), words, lanes, blocks=4, threads=64)
    assert_array_equal(found, np.take_along_axis(words, lanes, 1))


def compare_and_swap(gpu, kernel):
    for dtype in (np.uint16, np.uint32, np.uint64):
        terms = random_words((128, 7), dtype)
        found = gpu.run(kernel(f"add_{terms.itemsize * 8}"), np.zeros(8, dtype), terms, blocks=7, threads=128)
        assert_array_equal(found, np.append(terms.sum(0, dtype), dtype(0)))


def add_atomically(gpu, kernel):
    for dtype in ("uint32", "uint64", "float32", "float64"):
        terms = (random_words((128, 7)) % 1000).astype(dtype)
        found = gpu.run(kernel(f"tally_{dtype}"), np.zeros(7, dtype), terms, blocks=7, threads=128)
        assert_array_equal(found, terms.sum(0))


def arrives_last(gpu, kernel):
    """Rounds share their parts and their counters, so a stale read or a counter that is not zero shows."""
    groups, splits = 33, 8
    zeros = np.zeros((groups, 128), np.uint32)
    parts, counters = gpu.allocate(zeros.nbytes * splits), gpu.upload(zeros[:, 0])
    for seed in range(8):
        terms = random_words((groups, splits, 128), seed=seed)
        sizes = {"blocks": groups * splits, "threads": 128, "shared_bytes": 1}
        found = gpu.run(kernel("join"), zeros, parts, terms, counters, splits, **sizes)
        assert_array_equal(found, terms.sum(1, np.uint32))
    assert not gpu.download(counters, zeros[:, 0]).any()


def asynchronous_copies(gpu, kernel):
    chunks, present = random_words((20, 64, 4)), random_words((20, 64), seed=1) % 4 > 0
    found = gpu.run(kernel("pipeline"), ~chunks, chunks, present, threads=64, shared_bytes=3 * 64 * 16)
    assert_array_equal(found, (chunks * present[..., None])[:, ::-1])


def load_matrices(gpu, kernel):
    rows, chosen = random_words((64, 4)), np.random.default_rng(0).permutation(64).astype(np.int32)
    found = gpu.run(
        kernel("matrices"), np.zeros_like(rows), rows, chosen, threads=64, shared_bytes=rows.nbytes
    )
    matrices = rows[chosen].reshape(2, 4, 32)  # by warp, then by matrix, then row after row
    assert_array_equal(found.reshape(2, 32, 4), matrices.transpose(0, 2, 1))


def check_product(gpu, function, depth, encode):
    """Small integers make every order of summing exact."""
    random = np.random.default_rng(0)
    a, b, c = (
        random.integers(-99, 99, (6, *shape)).astype("f") for shape in [(16, depth), (8, depth), (16, 8)]
    )
    found = gpu.run(function, c, encode(a), encode(b), blocks=3, threads=64)
    assert_array_equal(found, c + a @ b.transpose(0, 2, 1))


def multiply_f16(gpu, kernel):
    check_product(gpu, kernel("product_f16"), 16, lambda x: x.astype(np.float16))


def multiply_bf16(gpu, kernel):
    check_product(gpu, kernel("product_bf16"), 16, lambda x: (x.view(np.uint32) >> 16).astype(np.uint16))


def multiply_tf32(gpu, kernel):
    check_product(gpu, kernel("product_tf32"), 8, lambda x: x)


def multiply_tf32_ignores_low_bits(gpu, kernel):
    check_product(gpu, kernel("product_tf32"), 8, lambda x: x.view(np.uint32) | random_words(x.shape) >> 19)


def check_byte_products(gpu, kernel, name, rows, depth):
    """Some sums start near the ends of their range, and must wrap."""
    c = random_words((6, 16, 8), seed=2).view(np.int32)
    c[0], c[1] = 2**31 - 1, -(2**31)
    for left, right in itertools.product(["int8", "uint8"], repeat=2):
        a, b = random_words((6, 16, 8)).view(left), random_words((6, 8, 8), seed=1).view(right)
        expected = c.copy()
        expected[:, :rows] += a[:, :rows, :depth].astype("i") @ b[..., :depth].astype("i").transpose(0, 2, 1)
        assert_array_equal(gpu.run(kernel(f"{name}_{left}_{right}"), c, a, b, blocks=3, threads=64), expected)


def multiply_bytes(gpu, kernel):
    check_byte_products(gpu, kernel, "whole", rows=16, depth=32)


def multiply_quarter(gpu, kernel):
    check_byte_products(gpu, kernel, "quarter", rows=8, depth=16)


def hard_floats():
    """Every sign and exponent, with mantissas on and beside each place where a format has a tie."""
    ties = [odd << bit for bit in range(12, 23) for odd in (1, 3)]
    lows = [0, 0x7FE000, 0x7FF000, 0x7F8000, *ties, *random_words(32).tolist()]
    mantissas = np.array([(low + step) & 0x7FFFFF for low in lows for step in (-1, 0, 1)], np.uint32)
    x = (np.arange(512, dtype=np.uint32)[:, None] << 23 | mantissas).ravel().view(np.float32)
    return np.where(np.isnan(x), np.float32("nan"), x)  # quiet ones, as arithmetic makes


def rounded(x, mantissa_bits, to_integer):
    """To a format with the exponents of float32."""
    x = x.astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, -126) - mantissa_bits)
    with np.errstate(over="ignore"):
        return np.copysign(to_integer(np.abs(x) / unit) * unit, x).astype(np.float32)


def convert(gpu, function, x, dtype):
    return gpu.run(function, np.zeros(x.shape, dtype), x, blocks=x.size // 256, threads=256)


def assert_same_floats(found, expected):
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))


def round_to_tf32(gpu, kernel):
    bits = convert(gpu, kernel("to_tf32"), hard_floats(), np.uint32) >> 13 << 13
    assert_same_floats(bits.view(np.float32), rounded(hard_floats(), 10, lambda x: np.floor(x + 0.5)))


def decode_f16(gpu, kernel):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):
        assert_same_floats(convert(gpu, kernel("from_f16"), halves, np.float32), halves.astype(np.float32))


def encode_f16(gpu, kernel):
    with np.errstate(over="ignore"):
        expected = hard_floats().astype(np.float16)
    assert_same_floats(convert(gpu, kernel("to_f16"), hard_floats(), np.float16), expected)


def encode_bf16(gpu, kernel):
    bits = convert(gpu, kernel("to_bf16"), hard_floats(), np.uint16).astype(np.uint32) << 16
    assert_same_floats(bits.view(np.float32), rounded(hard_floats(), 7, np.rint))


CHECKS = [
    indices,
    shared_memory_and_barrier,
    store_words,
    shuffle_word,
    compare_and_swap,
    add_atomically,
    arrives_last,
    asynchronous_copies,
]
CHECKS += [load_matrices, multiply_f16, multiply_bf16, multiply_tf32, multiply_tf32_ignores_low_bits]
CHECKS += [multiply_bytes, multiply_quarter, round_to_tf32, decode_f16, encode_f16, encode_bf16]


def main():
    failures = 0
    with Gpu() as gpu:
        print(f"{gpu.name()}, sm_{gpu.architecture}")
        module = gpu.compile(KERNELS)
        for check in CHECKS:
            try:
                check(gpu, lambda name: gpu.function(module, name))
                print(f"passed  {check.__name__}")
            except (AssertionError, CudaError) as problem:
                print(f"FAILED  {check.__name__}: {problem}")
                failures += 1
    print(f"{len(CHECKS) - failures} of {len(CHECKS)} passed")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as problem:
        sys.exit(f"This needs NVIDIA's driver and NVRTC: {problem}")
