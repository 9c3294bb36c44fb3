"""The first process: it starts a round after each save, and cancels one that a later save has outdated."""

from __future__ import annotations

import contextlib
import glob
import json
import math
import os
import select
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

import pytest

from gpukernel.core.processes import Child
from pytest_gpukernel import records
from pytest_gpukernel.isolation.process import prepare_to_fork
from pytest_gpukernel.watch import rounds
from pytest_gpukernel.watch.changes import Changes
from pytest_gpukernel.watch.graph import Graph, Plan
from pytest_gpukernel.watch.preloading import Libraries

_CONFIGURATIONS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


class _Forked(Exception):
    """Takes a new round out of the watcher's loop, and back to pytest's start-up."""


class _Round(Child):
    def __init__(self) -> None:
        super().__init__()
        self._log = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.log_path = f"/proc/{os.getpid()}/fd/{self._log.fileno()}"
        self._read_bytes = 0

    def report_to(self, graph: Graph) -> bool:
        """Returns whether it had news."""
        self._log.seek(self._read_bytes)
        lines = [line for line in self._log.readlines() if line.endswith(b"\n")]
        for line in lines:
            self._read_bytes += len(line)
            kind, *arguments = json.loads(line)
            getattr(graph, kind)(*arguments)
        return bool(lines)

    def has_started(self) -> bool:
        """Once it has ended: whether it got past conftest.py and its options."""
        with contextlib.suppress(EOFError):
            return bool(self.receive(0))
        return False


class Watcher:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._graph = Graph(config.getini("python_files"))
        self._changes = Changes(self._graph.is_source)
        self._libraries = Libraries()
        self._own_files = {str(config.inipath or config.rootpath / name) for name in _CONFIGURATIONS}
        self._seed = records.new_seed()  # one for all rounds, so that a failure stays until it is mended
        self._round: _Round | None = None  # running or standing by
        self._status: int = pytest.ExitCode.INTERRUPTED
        self._can_start = False
        self._is_repeat = False  # no quiet moment has come since the last round

    def run(self) -> None:
        """Returns only in a round."""
        try:
            while True:
                if self._run_round():
                    self._stand_by()
                    self._wait_for_a_save()
        except _Forked:
            return
        except KeyboardInterrupt:
            self._end_round(patience=5)
            sys.exit(self._status)

    def _fork(self, *, ahead: bool) -> _Round:
        prepare_to_fork()
        self._round = _Round()
        if channel := self._round.fork():
            rounds.begin(self._config, channel, self._round.log_path, self._graph, self._seed, ahead=ahead)
            raise _Forked
        return self._round

    def _end_round(self, patience: float = 0) -> None:
        if self._round:
            self._round.report_to(self._graph)
            self._round.end(patience)
            self._round = None

    def _run_round(self) -> bool:
        """False if a save cut it short."""
        if self._round and self._round.wait(0) is not None:
            self._end_round()
        graph, start, self._status = self._graph, time.time(), pytest.ExitCode.INTERRUPTED
        running = self._round or self._fork(ahead=False)
        running.send(rounds.Orders(graph.pending, graph.failures, graph.times))
        if not self._libraries.are_current():
            self._start_over("a library has changed")
        # A test that makes a new source each time would otherwise never let the rounds end.
        since = math.inf if self._is_repeat else start
        while (status := running.wait(0)) is None:
            if running.report_to(graph):
                self._follow(since)
            if changed := self._changes.wait(is_busy=True):
                running.kill()
                self._end_round()
                _say("\ncancelled by a save")
                self._take(changed)
                self._is_repeat = True
                return False
        self._status, self._can_start = status, running.has_started()
        self._end_round()
        self._follow(since)
        self._is_repeat = True
        if status < 0:
            _say(f"\nthe round's pytest {running.fate(0)}")
        return True

    def _follow(self, since: float) -> None:
        self._graph.link_imports()
        folders = {str(self._config.rootpath), *self._graph.folders}
        self._changes.follow(self._graph.sources() | self._own_files, folders, read_since=since)

    def _stand_by(self) -> None:
        graph = self._graph
        names, graph.modules = graph.modules, []
        if not self._libraries.load(names, graph.environment):
            self._start_over("a library starts the GPU as it is imported, and cannot be kept")
        if self._can_start:  # or it would print the same error again
            self._fork(ahead=True)
        failing = f"{len(graph.failures)} failing, as {graph.failures[0]}" if graph.failures else ""
        unfinished = "some tests have not run" if graph.pending else ""
        state = "; ".join(filter(None, (failing, unfinished))) or "none failing"
        _say(f"watching {len(self._changes)} files; {state}. Enter runs all, Ctrl-C quits")

    def _wait_for_a_save(self) -> None:
        """Tests that a round left unfinished wait for the next one too."""
        unfinished, self._graph.pending = self._graph.pending, Plan()
        while not self._graph.pending:
            if changed := self._changes.wait(is_busy=False):
                self._graph.pending.everything = not self._can_start
                self._take(changed)
            elif _enter_was_pressed():
                self._graph.pending.everything = True
            else:
                self._is_repeat = False
        self._graph.pending |= unfinished

    def _take(self, changed: set[str]) -> None:
        if changed & self._own_files:
            self._start_over("pytest's configuration has changed")
        for path in (Path(each) for each in changed if each.endswith(".py")):
            # Python takes a file of the same size and second for the same file.
            for compiled in path.with_name("__pycache__").glob(f"{glob.escape(path.stem)}.*.pyc"):
                with contextlib.suppress(OSError):
                    compiled.unlink()
        if self._graph.note_changes(changed):
            self._end_round()  # it has loaded the old version
        if self._graph.pending:
            names = [os.path.relpath(each, self._config.invocation_params.dir) for each in sorted(changed)]
            _say(f"\nchanged: {', '.join(names[:5])}{', ...' if names[5:] else ''}")

    def _start_over(self, reason: str) -> NoReturn:
        self._end_round()
        _say(f"\n{reason}, so pytest starts over")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _say(text: str) -> None:
    print(text, flush=True)


def _enter_was_pressed() -> bool:
    """A job in the background must not read the terminal, which would stop it."""
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp() and bool(select.select([0], [], [], 0)[0] and os.read(0, 4096))
    return False
