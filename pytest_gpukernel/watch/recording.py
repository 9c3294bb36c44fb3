"""Logs what each test, fixture and module reads, as it happens, so that a crash or a hang loses none of it.

Each line is a JSON list: a kind, and the arguments of the method of that name in `graph.Graph`.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from gpukernel.core import journal, settings
from pytest_gpukernel import _compat, markers, records, roles

STARTUP = "startup"  # the reader of all that is read before collection
_OURS = ("gpukernel", "gpukernel_kernels", "gpukernel_models", "pytest_gpukernel")
_INSTALLED = re.compile(
    r"/(usr/(?!src/)|lib(64)?/|etc/|proc/|sys/|dev/|opt/(rocm|nvidia))|.*/(site|dist)-packages/"
    rf"|{re.escape(os.path.dirname(os.__file__))}/"  # noqa: PTH120
)
_GENERATED = re.compile(r"/(__pycache__|\.(git|cache|hypothesis|pytest_cache|triton|cupy|nv|gpukernel))/")


def is_library(name: str, file: str) -> bool:
    """Whether a module is installed, as opposed to a part of the project."""
    return name.partition(".")[0] in _OURS or bool(_INSTALLED.match(file))


class Recorder:
    def __init__(self, config: pytest.Config, log: str) -> None:
        self._config, self._root = config, f"{config.rootpath}/"
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND)
        self._reader = STARTUP
        self._recent: list[str] = []  # what was read for the kernel that is built next
        self._logged: set[tuple[object, ...]] = set()
        self._modules = set(sys.modules)
        self._environment = dict(os.environ)
        self._scratch = (f"{tempfile.gettempdir()}/tmp", f"{tempfile.gettempdir()}/gpukernel-")
        self._listening = journal.listening(self._follow)
        self._listening.__enter__()  # like the audit hook, for the life of the process
        sys.addaudithook(self._audit)

    def log(self, *entry: object) -> None:
        os.write(self._log, f"{json.dumps(entry)}\n".encode())

    def _once(self, *entry: object) -> None:
        if entry not in self._logged:
            self._logged.add(entry)
            self.log(*entry)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if isinstance(path, str) and flags & (os.O_WRONLY | os.O_RDWR):
                self._once("wrote", os.path.abspath(path))  # noqa: PTH100
            elif isinstance(path, str) and not path.endswith((".py", ".pyc")):  # tracebacks open those too
                self._read(path)
        elif event == "os.rename" and isinstance(arguments[1], str):  # how files are replaced whole
            self._once("wrote", os.path.abspath(arguments[1]))  # noqa: PTH100
        elif event == "exec":
            self._read(getattr(arguments[0], "co_filename", None))
        elif event in ("compile", "import"):  # also of a module that is broken, or native
            self._read(arguments[1])
        elif event == "ctypes.dlopen" and "/" in str(arguments[0]):
            self._read(arguments[0])

    def _read(self, file: object) -> None:
        if not isinstance(file, str | Path) or str(file).startswith("<"):
            return
        with contextlib.suppress(OSError):  # the current folder has gone
            if self._is_source(path := os.path.abspath(file)):  # noqa: PTH100
                self._recent.append(path)
                self._once("needs", self._module_being_imported() or self._reader, path)

    def _is_source(self, path: str) -> bool:
        if _GENERATED.search(path) or _INSTALLED.match(path):
            return False
        return path.startswith(self._root) or not path.startswith(self._scratch)

    def _module_being_imported(self) -> str | None:
        """Only the first test imports a module, but every test that uses it needs what it read."""
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            if frame.f_code.co_name == "<module>":
                name, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
                if name != "__main__" and os.path.isabs(file) and not is_library(name, file):  # noqa: PTH117
                    return str(file)
        return None

    def _follow(self, entry: journal.Entry) -> None:
        """A test may launch a kernel that another one built and kept."""
        if isinstance(entry, journal.Reading):
            for path in entry.paths:
                self._read(path)
        elif isinstance(entry, journal.Built):
            while self._recent:
                self._once("needs", f"kernel {entry.name}", self._recent.pop())
        elif isinstance(entry, journal.Launching):
            self._once("needs", self._reader, f"kernel {entry.name}")

    @contextlib.contextmanager
    def _as(self, reader: str) -> Iterator[None]:
        outer, self._reader, self._recent = self._reader, reader, []
        try:
            yield
        finally:
            self._reader = outer

    def pytest_sessionstart(self) -> None:
        self._reader = "pytest"
        current = settings.current()
        self._once("outputs", str(current.cache_dir))
        for path in filter(None, (current.save, current.write_archive)):  # read before they are rewritten
            self._once("wrote", os.path.abspath(path))  # noqa: PTH100

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if isinstance(collector, pytest.Directory):
            self._once("folder", str(collector.path))
        elif isinstance(collector, pytest.File):
            self._once("test_file", str(collector.path))
        with self._as(str(collector.path)):
            report = yield
        if report.failed and isinstance(collector, pytest.File):
            self.log("uncollected", str(collector.path))
        return report

    def pytest_collection_finish(self) -> None:
        """Libraries must be imported, and devices opened, under the variables that the project sets."""
        self._note_libraries()
        changes = {name: text for name, text in os.environ.items() if self._environment.get(name) != text}
        self.log("variables", changes)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        __tracebackhide__ = True
        name = f"fixture {fixturedef.argname}"
        self._once("needs", self._reader, name)
        # One of the narrowest scope is made for each test, perhaps from another file each time.
        with contextlib.nullcontext() if fixturedef.scope == "function" else self._as(name):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if roles.is_handed_over(item):
            return (yield)
        for name in getattr(item, "fixturenames", ()):
            self._once("needs", item.nodeid, f"fixture {name}")
        try:
            with self._as(item.nodeid):
                return (yield)
        finally:
            if "tmp_path_factory" in getattr(item, "fixturenames", ()):
                self._once("outputs", str(_compat.base_temporary_folder(self._config)))
            if markers.is_ours(item) and records.of(item).get("mode") in ("hardware", "emulated"):
                self._once("warm", "device")
                if "gpukernel.contracts.gemm.contract" in sys.modules:
                    self._once("warm", "gemm")
            if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
                self._once("warm", "torch")
            if "triton.compiler.compiler" in sys.modules:
                self._once("warm", "triton")
            self._note_libraries()

    def pytest_unconfigure(self) -> None:
        """A plugin may import much for its summary alone, as some releases of Hypothesis do."""
        self._note_libraries()

    def _note_libraries(self) -> None:
        if new := [name for name in sys.modules.copy() if name not in self._modules]:
            self._modules.update(new)
            files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in new}
            self.log(
                "libraries", [name for name, file in files.items() if file and is_library(name, str(file))]
            )
