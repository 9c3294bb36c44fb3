"""What the pool's tests run. Apart from the tests, so that a worker need not import pytest."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

poisoned = False


def obey(order):
    global poisoned
    if poisoned:
        return "poisoned"
    if order == "segfault":
        ctypes.string_at(0)
    if order == "exit":
        os._exit(3)
    if order == "poison":
        poisoned = True
        raise RuntimeError("the context is dead")
    if order == "hang":
        time.sleep(60)
    if order == "unpicklable":
        return lambda: None
    if order == "fork and die":
        if os.fork() == 0:
            time.sleep(60)
        os._exit(4)
    return os.getpid() if order == "pid" else order


def meet(folder):
    """Returns only if two workers run at once."""
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.01)


def hang_with_a_child(path):
    if path is None:
        return
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(f"{path}.new").write_text(f"{os.getpid()} {child.pid}")
    Path(f"{path}.new").rename(path)
    ctypes.PyDLL(None).sleep(60)  # Holds the GIL, as a stuck driver call may.


class FailsToLoad:
    def __reduce__(self):
        return int, ("not a number",)
