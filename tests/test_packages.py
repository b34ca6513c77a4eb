"""The main job from each kind of package, outside the checkout. pip's need NNC_TEST_FULL=1."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import FULL, ROOT, needs, output_of, unsanitized

DIGITS, IMAGES = ROOT / "examples/digits.onnx", ROOT / "examples/digit_images.npy"
SESSION = """import nnc, numpy, sys
print(*nnc.InferenceSession(sys.argv[1]).run(None, {"image": numpy.load(sys.argv[2])})[0].argmax(1))"""


def do_the_main_job(command, folder):
    output_of(command, "compile", DIGITS, "-o", "digits.so", "--cpu", "portable", cwd=folder)
    output_of(command, "run", "digits.so", "--input", IMAGES, "-o", "out.npy", cwd=folder)
    assert np.load(folder / "out.npy").argmax(1).tolist() == list(range(10))


@pytest.fixture(scope="module")
def prefix(plain_build, tmp_path_factory):
    """It has been moved, since nothing in it may know where it is."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", plain_build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def test_pkg_config_links_a_program(prefix, tmp_path):
    do_the_main_job(prefix / "bin/nnc", tmp_path)
    (description,) = prefix.rglob("nnc.pc")
    for options, more in ([], [f"-Wl,-rpath,{description.parent.parent}"]), (["--static"], ["-static"]):
        flags = output_of("pkg-config", "--cflags", "--libs", *options, description).split()
        output_of("cc", ROOT / "examples/classify.c", *flags, *more, cwd=tmp_path)
        assert "is a 3" in output_of(tmp_path / "a.out", tmp_path / "digits.so")


def test_cmake_finds_the_package_and_compiles_models(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(nnc 0.1 REQUIRED)
        nnc_compile_model(digits MODEL {DIGITS} OPTIONS --dim batch=1)
        add_executable(classify {ROOT}/examples/classify.c)
        target_link_libraries(classify nnc::nnc)
        add_subdirectory({ROOT}/examples/static static)
    """)
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    assert "is a 3" in output_of("build/classify", "build/digits.so", cwd=tmp_path)
    assert output_of("build/static/two_models", cwd=tmp_path).count("reads a 0") == 2
    assert "Compiling the model" not in output_of("cmake", "--build", "build", cwd=tmp_path)


def add_to_root(root, program):
    """With the libraries that it loads, unless they are there."""
    for name in re.findall(r"(/\S+) \(0x", output_of("ldd", program)):
        if not Path(name).is_relative_to(root):
            (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, root / name[1:])


def test_the_debian_packages_are_apart_and_the_runtime_is_enough(plain_build, tmp_path):
    needs("dpkg-shlibdeps", "file")
    output_of("cpack", "--config", plain_build / "CPackConfig.cmake", "-B", tmp_path)
    (compiler,), (runtime,) = tmp_path.glob("nnc_*.deb"), tmp_path.glob("nnc-runtime_*.deb")
    assert re.fullmatch(r"libc6 \([^)]*\)\n", output_of("dpkg-deb", "--field", runtime, "Depends"))
    assert re.search("lld-.*libllvm|libllvm.*lld-", output_of("dpkg-deb", "--field", compiler, "Depends"))
    root = tmp_path / "root"
    output_of("dpkg-deb", "--extract", compiler, tmp_path / "compiler")
    output_of("dpkg-deb", "--extract", runtime, root)
    assert (tmp_path / "compiler/usr/share/man/man1/nnc.1").exists()
    do_the_main_job(tmp_path / "compiler/usr/bin/nnc", root)

    (library,) = root.rglob("libnnc.so")
    flags = [f"-I{root}/usr/include", library, f"-Wl,-rpath,{library.parent}"]
    output_of("cc", ROOT / "examples/classify.c", *flags, "-o", root / "classify")
    add_to_root(root, root / "classify")
    assert not list(root.rglob("*LLVM*"))
    for enter in ["chroot"], ["unshare", "-r", "chroot"]:
        if subprocess.run([*enter, "/", "true"], capture_output=True, check=False).returncode == 0:
            assert "is a 3" in output_of(*enter, root, "/classify", "/digits.so")
            return
    pytest.skip("the packages work, but no other root can be entered here")


@pytest.mark.skipif(not FULL, reason="it builds everything again: set NNC_TEST_FULL=1")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_all_that_is_needed(plain_build, tmp_path, way):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts, source = tmp_path / "venv/bin", f"git+file://{ROOT}"
    if way == "wheel":
        output_of(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (source,) = tmp_path.glob("nnc-*-abi3-*.whl")
    output_of(scripts / "pip", "install", source)
    do_the_main_job(scripts / "nnc", tmp_path)
    digits = output_of(
        scripts / "python", "-c", SESSION, DIGITS, IMAGES, cwd=tmp_path, env=unsanitized(PATH="")
    )
    assert digits.split() == list("0123456789")

    (package,) = (tmp_path / "venv").glob("lib/*/site-packages/nnc")
    assert (
        (package / "py.typed").exists()
        and (package / "_native.pyi").exists()
        and list(package.glob("licences/*"))
    )
    for program in package / "nnc", package / "lib/ld.lld":
        outside = [
            name
            for name, path in re.findall(r"(\S+) => (\S+)", output_of("ldd", program))
            if str(package) not in path
        ]
        assert all(re.match(r"lib(c|m|dl|pthread|rt|stdc\+\+|gcc_s)\.so", name) for name in outside), outside
