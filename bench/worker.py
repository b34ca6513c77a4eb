"""An engine in a process of its own, so that its threads, its memory and its crashes touch no other."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Self

from bench.engines import EngineError, Run, Setup
from bench.inputs import Array, Feed

BURST_SECONDS = 0.1
IDLE_SECONDS = 0.02  # Several scheduler ticks, since other threads' time is only counted at a tick.
PATIENCE_SECONDS = 1200


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would rob whoever runs next."""
    for _ in range(250):
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 20:
            return
    raise EngineError("its threads never go idle")


def time_burst(run: Run, feed: Feed) -> float:
    run(feed)  # Wakes the threads, and wins back the caches from the previous engine.
    seconds: list[float] = []
    start = now = time.perf_counter()
    while now - start < BURST_SECONDS:
        before = now
        run(feed)
        now = time.perf_counter()
        seconds.append(now - before)
    return statistics.median(seconds)


def run_once(run: Run, feed: Feed) -> Sequence[Array]:
    return run(feed)


def serve(pipe: Connection, load: Callable[[Setup], Run], setup: Setup) -> None:
    run = None
    while True:
        task, feed = pipe.recv()
        try:
            run = run or load(setup)
            answer = task(run, feed)
            wait_until_idle()
        except Exception as error:
            answer = EngineError(str(error))
        pipe.send(answer)


class Worker:
    """Each call returns only once the engine's threads are asleep, and raises EngineError if it fails."""

    def __init__(self, load: Callable[[Setup], Run], setup: Setup) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, load, setup), daemon=True)
        self.process.start()
        far_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def run(self, feed: Feed) -> list[Array]:
        return list(self._ask(run_once, feed))

    def burst(self, feed: Feed) -> float:
        """Returns the median seconds a run."""
        return float(self._ask(time_burst, feed))

    def _ask(self, task: Callable[[Run, Feed], object], feed: Feed) -> Any:
        try:
            self.pipe.send((task, feed))
            if not self.pipe.poll(PATIENCE_SECONDS):
                self.process.kill()
                raise EngineError(f"no answer in {PATIENCE_SECONDS} s")
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise EngineError(f"crashed with status {self.process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        return answer
