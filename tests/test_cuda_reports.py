"""The commands that report, on CUDA artifacts."""

import pytest
from report_models import WIDTH, perceptron, report, saved

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def artifact(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    cli(
        "compile",
        saved(perceptron(), folder),
        "-o",
        folder / "model.so",
        "--target",
        "cuda",
        "--arch",
        "sm_90",
    )
    return folder / "model.so"


def test_inspect_needs_no_driver(cli, artifact):
    found = report(cli, "inspect", artifact, env={})
    assert (found["target"], found["code"]) == ("cuda", ["sm_90", "compute_90"])


def test_profile_times_each_kernel(cli, artifact):
    found = report(cli, "profile", artifact, "--iterations", "3", "--warmup", "1")
    assert [kernel["node"] for kernel in found["kernels"]] == ["first", "middle", "last"]
    assert found["kernels"][1]["flops"] == 2 * WIDTH**2 and found["machine"]["gpu"]
    assert sum(kernel["share"] for kernel in found["kernels"]) == pytest.approx(1)


def test_verify_compares_with_the_processor(cli, artifact):
    assert report(cli, "verify", artifact, "--reference", artifact.with_suffix(".onnx"))["passed"]
