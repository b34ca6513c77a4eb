"""The nnc command, as the package carries it."""

import os
import sys

from nnc._compile import COMMAND, environment_with_nvrtc


def main() -> None:
    os.execve(COMMAND, ["nnc", *sys.argv[1:]], environment_with_nvrtc())


if __name__ == "__main__":
    main()
