"""Times several implementations of the same work, in turns."""

import contextlib
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

from processes import Command

# Does some work, checks the answers, and returns the seconds that the work alone took.
Sampler = Callable[[], float]


class WrongAnswer(Exception):
    pass


def expect(answer: object, right: object) -> None:
    if answer != right:
        raise WrongAnswer(f"expected {right!r:.300}, and got {answer!r:.300}")


def in_turns(*samplers: Sampler, rounds: int, warm_up: int = 1) -> list[float]:
    """Returns each sampler's median. They take turns, also at going first, so that noise affects them all alike."""
    samples: list[list[float]] = [[] for _ in samplers]
    for round_ in range(-warm_up, rounds):
        for turn in range(len(samplers)):
            index = (round_ + turn) % len(samplers)
            samples[index].append(samplers[index]())
    return [statistics.median(times[warm_up:]) for times in samples]


def timed(work: Callable[[], object], right: object = ...) -> Sampler:
    """Makes a sampler. `right` is what `work` must return, unless it checks its own answers."""

    def sample() -> float:
        started = time.perf_counter()
        answer = work()
        seconds = time.perf_counter() - started
        if right is not ...:
            expect(answer, right)
        return seconds

    return sample


def interleaved(*works: Callable[[], object], rounds: int, warm_up: int = 1) -> list[float]:
    return in_turns(*map(timed, works), rounds=rounds, warm_up=warm_up)


def per_call(run: Callable[[int], float], seconds: float, at_most: int = 1_000_000) -> Sampler:
    """Makes a sampler for one call from `run`, which times many. Their number grows until a sample lasts `seconds`."""
    calls = 100

    def sample() -> float:
        nonlocal calls
        each = run(calls) / calls
        calls = max(100, min(int(seconds / each), 10 * calls, at_most))
        return each

    return sample


class Caller:
    """A program that reads a number, makes that many calls, and prints their seconds. A wrong answer ends it."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def run(self, calls: int) -> float:
        assert self.process.stdout
        print(calls, file=self.process.stdin, flush=True)
        if not (seconds := self.process.stdout.readline()):
            raise WrongAnswer(f"{self.process.args!r} ended with {self.process.wait()}")
        return float(seconds)


@contextlib.contextmanager
def caller(command: Command) -> Iterator[Caller]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Caller(process)
    expect(process.returncode, 0)


def callers_in_turns(*commands: Command) -> list[float]:
    """Returns each `Caller`'s seconds for one call."""
    with contextlib.ExitStack() as stack:
        samplers = [per_call(stack.enter_context(caller(command)).run, 0.03) for command in commands]
        return in_turns(*samplers, rounds=41, warm_up=15)
