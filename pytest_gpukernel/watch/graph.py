"""What the rounds have shown: the tests, how they ended, and what each of them needs."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_gpukernel.watch.recording import STARTUP

_SOURCES = (".py", ".cu", ".cuh", ".hip", ".h", ".hpp", ".hxx", ".inl", ".inc", ".tpp", ".cpp", ".cc", ".c")


@dataclass
class Plan:
    """The tests of a round."""

    everything: bool = False
    files: set[str] = field(default_factory=set)  # whose tests may have come or gone, so all of them run
    tests: dict[str, str] = field(default_factory=dict)  # the file of each further one

    def __bool__(self) -> bool:
        return bool(self.everything or self.files or self.tests)

    def __or__(self, other: Plan) -> Plan:
        return Plan(self.everything or other.everything, self.files | other.files, self.tests | other.tests)


class Graph:
    """An edge is never removed, so a test may run once too often, but never too seldom."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.pending = Plan(everything=True)  # what has had no verdict since it was last affected
        self.failures: list[str] = []  # tests, and files that could not be collected; the latest first
        self.times: dict[str, float] = {}
        self.folders: set[str] = set()
        self.to_warm: set[str] = set()
        self.modules: list[str] = []
        self.environment: dict[str, str] = {}
        self._patterns = patterns  # of the names of test files
        self._readers: defaultdict[str, set[str]] = defaultdict(set)
        self._tests: dict[str, dict[str, None]] = {}  # by file
        self._written: set[str] = set()
        self._output_folders: tuple[str, ...] = ()
        self._imports: dict[str, list[str]] = {}  # of each Python file, as the endings of paths

    def sources(self) -> set[str]:
        """The files that tests need, other than those that they make."""
        paths = {each for each in self._readers if each.startswith("/") and not self._is_output(each)}
        return paths | set(self._tests)

    def is_source(self, path: str) -> bool:
        """Whether a file that no test has read may still matter."""
        return path.endswith(_SOURCES) and not Path(path).name.startswith(".") and not self._is_output(path)

    def note_changes(self, paths: Iterable[str]) -> bool:
        """Add the affected tests to `pending`. Returns whether start-up, as of conftest.py, is affected."""
        reached = set(paths)
        for path in reached - self.sources():
            if any(fnmatch.fnmatch(Path(path).name, pattern) for pattern in self._patterns):
                self.pending.files |= {path} if Path(path).exists() else set()
            else:
                reached = reached | set(self.failures)  # it may be the header or module that was missing
        for path in reached:
            self._imports.pop(path, None)
        todo = [*reached]
        while todo:
            todo += (new := self._readers.get(todo.pop(), set()) - reached)
            reached |= new
        for file, tests in self._tests.items():
            self.pending.files |= {file} & reached
            self.pending.tests |= dict.fromkeys(reached.intersection(tests), file)
        for file in [each for each in self.pending.files if not Path(each).exists()]:
            self._forget(file)
            self._tests.pop(file, None)
        self.pending.everything |= STARTUP in reached
        return STARTUP in reached

    def link_imports(self) -> None:
        """Python reads a module only for the first that imports it, so the others are found in their text."""
        modules = [each for each in self.sources() if each.endswith(".py")]
        by_name = defaultdict(list)
        for path in modules:
            stem = path.removesuffix(".py").removesuffix("/__init__")
            by_name[Path(stem).name].append((stem, path))
        for path in modules:
            if path not in self._imports:
                self._imports[path] = [*_imported_by(Path(path))]
            for ending in self._imports[path]:
                for stem, module in by_name.get(Path(ending).name, ()):
                    if stem.endswith(ending):
                        self.needs(path, module)

    def _is_output(self, path: str) -> bool:
        return path in self._written or path.startswith(self._output_folders)

    def _forget(self, file: str) -> None:
        self.pending.files.discard(file)
        self.pending.tests = {test: each for test, each in self.pending.tests.items() if each != file}
        self.failures = [
            each for each in self.failures if each != file and each not in self._tests.get(file, ())
        ]

    # The entries of the rounds' logs.

    def needs(self, reader: str, needed: str) -> None:
        self._readers[needed].add(reader)

    def outputs(self, folder: str) -> None:
        self._output_folders = (*{*self._output_folders, f"{folder}/"},)

    def wrote(self, path: str) -> None:
        self._written.add(path)

    def folder(self, path: str) -> None:
        self.folders.add(path)

    def test_file(self, path: str) -> None:
        self._tests.setdefault(path, {})
        for folder in Path(path).parents:  # also one that is yet to be written
            if str(folder) in self.folders:
                self.needs(path, str(folder / "conftest.py"))

    def uncollected(self, path: str) -> None:
        self._forget(path)
        self.failures.insert(0, path)

    def selected(self, tests: dict[str, str], whole_files: list[str]) -> None:
        """The round has collected these tests, by file, and they are all that `whole_files` now have."""
        failing = [each for each in self.failures if each in tests]
        for file in whole_files:
            self._forget(file)
            self._tests[file] = {}
        self.failures = [*dict.fromkeys((*failing, *self.failures))]
        for test, file in tests.items():
            self._tests.setdefault(file, {})[test] = None
        self.pending = Plan(tests=tests)

    def ended(self, test: str, has_failed: bool) -> None:
        self.pending.tests.pop(test, None)
        self.failures = [test] * has_failed + [each for each in self.failures if each != test]

    def timed(self, name: str, seconds: float) -> None:
        self.times[name] = seconds

    def warm(self, what: str) -> None:
        self.to_warm.add(what)

    def libraries(self, names: list[str]) -> None:
        self.modules += names

    def variables(self, changes: dict[str, str]) -> None:
        self.environment |= changes


def _imported_by(path: Path) -> Iterator[str]:
    """`from a.b import c` gives /a, /a/b and /a/b/c."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, IndexError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            start, names = "", [each.name for each in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                start = str(path.parents[node.level - 1]) if node.level else ""
                names = [".".join(filter(None, (node.module, each.name))) for each in node.names]
                yield start
            for parts in (name.split(".") for name in names):
                yield from ("/".join([start, *parts[: count + 1]]) for count in range(len(parts)))
