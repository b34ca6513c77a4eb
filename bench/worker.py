"""An engine in a process of its own, so that its threads, its memory and its crashes touch no other."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import Connection
from typing import Self, TypeVar

from bench.engines import EngineError, Run, Setup, prepare_step
from bench.inputs import Array, Feed

BURST_SECONDS = 0.1
IDLE_SECONDS = 0.02  # Several scheduler ticks, since other threads' time is only counted at a tick.
PATIENCE_SECONDS = 1200

Answer = TypeVar("Answer")


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would rob whoever runs next."""
    for _ in range(250):
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - before < IDLE_SECONDS / 20:
            return
    raise EngineError("its threads never go idle")


@dataclass
class Engine:
    """What a task is given, in the worker's process. The model is loaded when it is first asked for."""

    load: Callable[[Setup], Run]
    setup: Setup

    @cached_property
    def run(self) -> Run:
        return self.load(self.setup)


def time_burst(engine: Engine, feed: Feed) -> float:
    prepare_step(engine.run, feed)()  # Wakes the threads, and wins back the caches from the previous engine.
    seconds: list[float] = []
    total = 0.0
    while total < BURST_SECONDS:
        step = prepare_step(engine.run, feed)
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
        total += seconds[-1]
    return statistics.median(seconds)


def run_once(engine: Engine, feed: Feed) -> list[Array]:
    return list(engine.run(feed))


def serve(pipe: Connection, engine: Engine) -> None:
    while True:
        task, feed = pipe.recv()
        try:
            answer = task(engine, feed)
            wait_until_idle()
        except Exception as error:
            answer = EngineError(str(error))
        pipe.send(answer)


class Worker:
    """Each call returns only once the engine's threads are asleep, and raises EngineError if it fails."""

    def __init__(self, load: Callable[[Setup], Run], setup: Setup) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, Engine(load, setup)), daemon=True)
        self.process.start()
        far_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def run(self, feed: Feed) -> list[Array]:
        return self.ask(run_once, feed)

    def burst(self, feed: Feed) -> float:
        """Returns the median seconds a run."""
        return self.ask(time_burst, feed)

    def ask(self, task: Callable[[Engine, Feed], Answer], feed: Feed) -> Answer:
        try:
            self.pipe.send((task, feed))
            if not self.pipe.poll(PATIENCE_SECONDS):
                self.process.kill()
                raise EngineError(f"no answer in {PATIENCE_SECONDS} s")
            answer: Answer | EngineError = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise EngineError(f"crashed with status {self.process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        return answer
