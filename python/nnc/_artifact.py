"""The file behind a model, which pickling needs even after it has been replaced or removed."""

import contextlib
import os
import tempfile
import weakref
from collections.abc import Iterator

from nnc._native import Error


class OpenArtifact:
    def __init__(self, path: bytes) -> None:
        """Opens the file before the runtime does, which then words whatever is wrong with it."""
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._file)

    def is_at(self, path: bytes) -> bool:
        try:
            return self._file is None or os.path.samestat(os.fstat(self._file), os.stat(path))
        except OSError:
            return True  # removed, so not replaced

    def read(self) -> bytes:
        if self._file is None:
            raise Error("the model cannot be pickled: its file could not be kept open")
        size, parts, done = os.fstat(self._file).st_size, [], 0
        while part := os.pread(self._file, size - done, done):
            parts.append(part)
            done += len(part)
        return b"".join(parts)


@contextlib.contextmanager
def as_file(contents: bytes) -> Iterator[str]:
    """A path with these contents. Memory is preferred, since the temporary folder may not allow code."""
    with contextlib.ExitStack() as stack:
        try:
            if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
                file = stack.enter_context(os.fdopen(os.memfd_create("nnc"), "wb"))
                path = f"/proc/self/fd/{file.fileno()}"
            else:
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "model.so")
                file = stack.enter_context(open(path, "wb"))
            file.write(contents)
            file.flush()
        except OSError as problem:
            raise Error(f"cannot hold the artifact: {problem}") from problem
        yield path
