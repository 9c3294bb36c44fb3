"""A round is an ordinary pytest run that was started early, and waits for its orders before it collects."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gpukernel.core.processes import Channel
from pytest_gpukernel import _compat, devices, options, records, roles, selection
from pytest_gpukernel.isolation import process
from pytest_gpukernel.isolation.runner import CHANNEL
from pytest_gpukernel.watch import preloading
from pytest_gpukernel.watch.graph import Graph, Plan
from pytest_gpukernel.watch.recording import Recorder


class Orders(NamedTuple):
    plan: Plan
    failures: list[str]
    times: dict[str, float]


def begin(config: pytest.Config, channel: Channel, log: str, graph: Graph, seed: int, *, ahead: bool) -> None:
    """Make this fork of the watcher a round. One that is `ahead` of its orders has time to start a runner."""
    gc.freeze()
    os.environ[roles.WATCHED] = log
    runner = process.RunnerProcess() if ahead and graph.to_warm else None
    plugin: _Waiting
    if runner and (to_supervisor := runner.fork()):
        os.environ[roles.HANDOVER] = " ".join(map(str, (to_supervisor.detach(), *runner.files)))
        plugin = _Runner(config, runner, graph)
        channel.close()
        config.pluginmanager.register(Recorder(config, log))
    else:
        config.pluginmanager.register(recorder := Recorder(config, log))
        plugin = _Round(config, channel, recorder, runner, seed)
    config.pluginmanager.register(plugin)


class _Waiting:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._orders = Orders(Plan(), [], {})
        self._wanted: set[Path] = set()

    def _obey(self, channel: Channel) -> None:
        try:
            (self._orders,) = channel.receive()
        except (EOFError, KeyboardInterrupt):
            os._exit(0)
        files = [Path(each) for each in (*self._orders.plan.files, *self._orders.plan.tests.values())]
        self._wanted = {*files, *(folder for each in files for folder in each.parents)}
        self._config.option.continue_on_collection_errors = True  # or a broken file would block the others

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if self._orders.plan.everything or collection_path in self._wanted else True


class _Runner(_Waiting):
    def __init__(self, config: pytest.Config, own: process.RunnerProcess, graph: Graph) -> None:
        super().__init__(config)
        self._graph = graph
        self._own = own  # which keeps the files open that it shares with its supervisor

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        try:
            with preloading.setting(self._graph.environment):
                for name in sorted(self._graph.to_warm):
                    # The test that needs it meets the same error, and reports it.
                    with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
                        getattr(self, f"_warm_{name}")()
        except KeyboardInterrupt:
            os._exit(0)
        gc.freeze()
        self._obey(self._config.stash[CHANNEL])
        return (yield)

    def _warm_device(self) -> None:
        from gpukernel.compiler.building import toolchain
        from gpukernel.compiler.records import Request

        for place in devices.places(self._config).values():
            device = devices.any_device(self._config, place)
            device.empty(1, "int8").numpy()
            if device.info.arch.vendor == "nvidia":  # NVRTC's first call is its slowest
                request = Request.of("kernel", "__global__ void k() {}", "k")
                toolchain("nvidia").compile_request(request, device.info.arch)

    def _warm_gemm(self) -> None:
        """An empty problem needs no kernel, and loads the check's own."""
        from gpukernel import Gemm, check_gemm

        for place in devices.places(self._config).values():
            check_gemm(devices.any_device(self._config, place), lambda *_: None, Gemm(0, 0, 0))

    def _warm_torch(self) -> None:
        ones = importlib.import_module("torch").ones(8, 8, device="cuda")
        (ones @ ones).cpu()  # which loads cuBLAS
        importlib.import_module("torch").cuda.reset_peak_memory_stats()

    def _warm_triton(self) -> None:
        """It hashes all its own files before it compiles anything."""
        importlib.import_module("triton.runtime.cache").triton_key()


class _Round(_Waiting):
    def __init__(
        self,
        config: pytest.Config,
        channel: Channel,
        recorder: Recorder,
        runner: process.RunnerProcess | None,
        seed: int,
    ) -> None:
        super().__init__(config)
        self._channel, self._recorder, self._runner, self._seed = channel, recorder, runner, seed
        self._collected: list[str] = []
        self._failed: set[str] = set()
        self._lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        roles.run_without_xdist(config)
        given = options.of(config)
        config.stash[records.SEED] = self._seed if given.seed is None else given.seed
        if self._runner and (given.sanitizer or not given.isolation):
            self._runner.end(0)
            self._runner = None
        if self._runner:
            self._runner.introduce(config)
            config.stash[process.STANDBY] = self._runner

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        self._channel.send("started")
        _compat.find_fixtures_early(session)
        self._obey(self._channel)
        if self._runner:
            self._runner.send(self._orders)
        if not self._orders.plan.everything:
            selection.narrow(self._config)
            self._config.option.no_header = True
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.failed and "::" not in report.nodeid:
            self._collected.append(str(self._config.rootpath / report.nodeid))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        yield
        plan = self._orders.plan
        whole = {each for each in self._collected if Path(each).is_file()}
        whole = whole if plan.everything else whole & plan.files
        ranks = {test: rank for rank, test in enumerate(self._orders.failures)}
        kept = (
            item for item in items if plan.everything or str(item.path) in whole or item.nodeid in plan.tests
        )
        items[:] = sorted(kept, key=lambda item: ranks.get(item.nodeid, len(ranks)))
        self._recorder.log("selected", {item.nodeid: str(item.path) for item in items}, [*whole])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        for benchmark in records.on(report).get("benchmarks", ()):
            from gpukernel.report.tables import duration

            name, now = f"{report.nodeid} {benchmark['name']}", benchmark["timing"]["median"]
            self._recorder.log("timed", name, now)
            if before := self._orders.times.get(name):
                self._lines.append(
                    f"{name}: {duration(now)}, was {duration(before)} ({now / before - 1:+.1%})"
                )

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._recorder.log("ended", nodeid, nodeid in self._failed)

    @pytest.hookimpl(wrapper=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        for line in self._lines:
            terminalreporter.line(line, bold=True)

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if unused := config.stash.get(process.STANDBY, None):
            unused.end(0)
