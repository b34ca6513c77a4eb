"""Puts a process under the stand-in for NVIDIA's driver.

`python tests/cuda/stand_in.py COMMAND...` runs a command under that of the build in NNC_BUILD, or in build/.
"""

import ctypes
import os
import sys
from pathlib import Path

BUILD = Path(os.environ.get("NNC_BUILD") or Path(__file__).resolve().parents[2] / "build").resolve()
DRIVER = BUILD / "tests/cuda/libcuda.so.1"
RECORDER = BUILD / "tests/cuda/libnvrtc-recorder.so"

# Each is the variable NNC_STAND_IN_NAME, which is read at every use.
SETTINGS = {
    "architecture": "90 for sm_90, the default",
    "driver_version": "13000 for 13.0. The default, 13990, reads the PTX of any NVRTC 13",
    "nvrtc_version": "12000 makes NVRTC claim to be 12.0, so that its images load under such a driver",
    "devices": "how many there are; by default one",
    "memory": "the bytes of each; by default 8 GiB",
    "failing_allocation": "the one that fails, counted from 1 since the start or the last reset",
    "init_result": "what cuInit returns",
    "edge_result": "what adding a programmatic edge returns",
    "overlap_result": "what instantiating a graph with programmatic edges returns",
    "backwards": "1 or 0 fixes the order of blocks, warps and lanes, which otherwise alternates",
}


class Counters(ctypes.Structure):
    """As in oversight.h."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for names in (
            ("launches", "graph_launches", "instantiations", "patches", "programmatic_edges", "kernels"),
            ("bytes_to_device", "bytes_to_host", "bytes_within_device"),
            ("allocations", "waits", "module_loads"),
            ("live_allocations", "live_bytes", "live_objects"),
        )
        for name in names
    )


def find_nvrtc():
    """The real library: what the environment names, else this Python's package, else the toolkit's."""
    for variable in ("NNC_STAND_IN_NVRTC", "NNC_NVRTC"):
        if os.environ.get(variable):
            return Path(os.environ[variable])
    folders = [Path(entry) / "nvidia" / part / "lib" for entry in sys.path for part in ("cu13", "cuda_nvrtc")]
    folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64")
    files = (folder / f"libnvrtc.so.{major}" for folder in folders for major in (13, 12))
    return next((file for file in files if file.exists()), None)


def obstacle():
    """Why the stand-in cannot run here, if it cannot."""
    if not find_nvrtc():
        return "NVRTC is not installed: pip install nvidia-cuda-nvrtc"
    if not (DRIVER.exists() and RECORDER.exists()):
        return f"{BUILD} has no stand-in for the CUDA driver, which is built only on x86-64"
    return None


def library_path(*folders):
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


def hardware_environment():
    """The variables for a real GPU. NVRTC opens a second library, which lies beside it."""
    return {"NNC_NVRTC": str(find_nvrtc()), "LD_LIBRARY_PATH": library_path(find_nvrtc().parent)}


def environment():
    """The variables that put a new process under the stand-in."""
    return {
        "NNC_NVRTC": str(RECORDER),
        "NNC_STAND_IN_NVRTC": str(find_nvrtc()),
        "LD_LIBRARY_PATH": library_path(DRIVER.parent, find_nvrtc().parent),
    }


class StandIn:
    """The stand-in in this process. Once this has loaded it, "libcuda.so.1" means it for good."""

    def __init__(self, set_variable=os.environ.__setitem__):
        self._set_variable = set_variable
        self._library = ctypes.CDLL(str(DRIVER))
        self._library.stand_in_counters.restype = ctypes.POINTER(Counters)
        self._library.stand_in_complaint.restype = ctypes.c_char_p

    def set(self, **settings):
        """Changes SETTINGS, for child processes too."""
        for name, value in settings.items():
            assert name in SETTINGS, name
            self._set_variable(f"NNC_STAND_IN_{name.upper()}", str(int(value)))

    @property
    def counters(self):
        """A copy of them as they are now."""
        return Counters.from_buffer_copy(self._library.stand_in_counters().contents)

    def reset(self):
        """Clears any fault and all but the live_ counters. Returns the first complaint since last time."""
        complaint = self._library.stand_in_complaint().decode(errors="replace")
        self._library.stand_in_reset()
        return complaint


if __name__ == "__main__":
    if len(sys.argv) < 2 or obstacle():
        sys.exit(obstacle() or __doc__)
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | environment())
