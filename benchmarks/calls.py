"""The trivial function that every contender calls. It notes its number and the time, for the harness to check."""

import os
import struct
import time
from functools import cache

ENTRY = struct.Struct("qd")


@cache
def _file():
    return os.open(os.environ["BENCHMARK_CALLS"], os.O_WRONLY | os.O_APPEND)


def record(number):
    os.write(_file(), ENTRY.pack(number, time.time()))
