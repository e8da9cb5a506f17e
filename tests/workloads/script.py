"""Python code with known stacks. Usage: script.py MODE SECONDS"""

import ctypes
import os
import random
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from types import FunctionType

SECONDS = float(sys.argv[2])
DATA = bytes(random.choices(range(16), k=1 << 16))


def repeat(work: Callable[[], object]) -> None:
    """Counts the thread's own time, so that a loaded machine gives as many samples."""
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        work()


def spin(turns: int = 20_000) -> None:
    for _ in range(turns):
        pass


def leaf() -> None:
    zlib.compress(DATA)


def middle() -> None:
    leaf()


def root() -> None:
    middle()


class Größe:
    def __init__(self) -> None:
        sorted([1], key=self.λ)

    def λ(self, _: int) -> int:
        return sum(self.numbers())

    def numbers(self) -> Iterator[int]:
        spin()
        yield 1


def threads() -> None:
    def without_gil() -> None:
        repeat(root)

    def with_gil() -> None:
        repeat(spin)

    for work in without_gil, with_gil:
        threading.Thread(target=work).start()


def forked() -> None:
    def child() -> None:
        repeat(root)
        os._exit(0)

    if os.fork() == 0:
        child()
    os.wait()


def shares() -> None:
    def large() -> None:
        spin(1_200_000)

    def medium() -> None:
        spin(600_000)

    def small() -> None:
        spin(200_000)

    def all_three() -> None:
        for work in spent:
            start = time.thread_time()
            work()
            spent[work] += time.thread_time() - start

    spent = {large: 0.0, medium: 0.0, small: 0.0}
    repeat(all_three)
    for work, seconds in spent.items():
        print(work.__qualname__, 100 * seconds / sum(spent.values()))


def reused() -> None:
    """Each function is freed before the next, which has the same shape, takes its memory."""
    def under_a(work: Callable[[], None]) -> None:
        work()

    def under_b(work: Callable[[], None]) -> None:
        work()

    def once() -> None:
        letter, caller = random.choice([("a", under_a), ("b", under_b)])
        code = (lambda: spin()).__code__.replace(co_qualname=f"made_{letter}")
        caller(FunctionType(code, globals()))

    repeat(once)


def descend(depth: int) -> None:
    if depth:
        descend(depth - 1)
    else:
        repeat(spin)


def deep() -> None:
    sys.setrecursionlimit(10_000)
    descend(900)
    descend(3000)


def damaged() -> None:
    """Breaks its own chain of frames in several ways, on 3.12 and later."""
    def harm(word: ctypes.c_uint64, value: int) -> None:
        kept, word.value = word.value, value
        repeat(root)
        word.value = kept

    address = ctypes.c_uint64.from_address(id(sys._getframe()) + 24).value
    code, previous = (ctypes.c_uint64.from_address(address + at) for at in (0, 8))
    for word, value in (previous, address), (previous, 8), (previous, 0), (code, id(DATA)):
        harm(word, value)


def waits() -> None:
    def asleep() -> None:
        time.sleep(SECONDS)

    def locked_out() -> None:
        lock.acquire()

    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=locked_out, daemon=True).start()
    asleep()


def crash() -> None:
    time.sleep(SECONDS)
    ctypes.string_at(8)


MODES: dict[str, Callable[[], None]] = {
    "zlib": lambda: repeat(root),
    "callbacks": lambda: repeat(Größe),
}
print("ready", flush=True)
(MODES.get(sys.argv[1]) or globals()[sys.argv[1]])()
