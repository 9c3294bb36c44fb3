"""What we know of each test, as plain values that travel on its reports as `report.gpukernel`.

Tests run in other processes than the one that reports them, so nothing else may carry a result.

    mode      "hardware", "emulated" or "compile-only"; absent if the test got no device
    device, arch, backend, seed
    problem   the repr of the last problem that it checked
    finding   on a failed report: `cause` (the same for failures of one kind), `message` and further facts
    compiled  on the skipped report of a test that was only compiled
    builds    how many kernels came from the "compiler", the "cache" and an "archive", in this phase
    remarks   lines for the summary, from this phase
    benchmarks  as `gpukernel.bench.plain` writes them, from this phase
    leaked    on the teardown report: bytes of device memory
"""

from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING, Any

import pytest

from gpukernel.core.errors import CompileError, DeviceFault, GpuKernelError, KernelCheckError
from pytest_gpukernel import breadcrumbs, options, roles

if TYPE_CHECKING:
    from gpukernel.device.backend import DeviceInfo

Record = dict[str, Any]
SEED = pytest.StashKey[int]()
_RECORD = pytest.StashKey[Record]()


def of(item: pytest.Item) -> Record:
    """The test's record, to read or to add plain values to."""
    return item.stash.setdefault(_RECORD, {})


def on(report: object) -> Record:
    """The record that a report carries, which is empty for a test that does not use us."""
    return getattr(report, "gpukernel", {})


def status(report: pytest.TestReport) -> str:
    """The report's outcome, or `compiled`."""
    return "compiled" if report.skipped and on(report).get("compiled") else report.outcome


def seed(config: pytest.Config) -> int:
    """The one seed of the run."""
    if SEED not in config.stash:
        given = roles.from_controller(config).get("seed", options.of(config).seed)
        config.stash[SEED] = new_seed() if given is None else given
    return config.stash[SEED]


def new_seed() -> int:
    return int.from_bytes(os.urandom(4), "big") >> 1


def note_device(item: pytest.Item, info: DeviceInfo) -> None:
    of(item).update(
        mode=info.mode, device=info.name, arch=info.arch.name, backend=info.backend, driver=info.driver
    )


def finding(error: BaseException, kernel: str) -> Record:
    """The facts of a failure. `kernel` is the last one launched before it."""
    message = str(error).strip() or type(error).__name__
    has_facts = isinstance(error, GpuKernelError) and not isinstance(error, CompileError)
    facts = _plain(getattr(error, "facts", vars(error))) if has_facts else {}
    if isinstance(error, KernelCheckError) and not facts.get("cause"):
        facts["cause"] = f"the {error.check} check failed"
    if not facts.get("cause"):
        line = message.splitlines()[0]
        if isinstance(error, CompileError) and error.diagnostic:
            # One error is one cause, wherever it is met, and whatever was launched before.
            start = next(re.finditer(r"(?:\b(?:fatal|catastrophic) )?\berror\b|$", error.diagnostic)).start()
            facts["place"], line, kernel = error.diagnostic[:start].strip(" :"), error.diagnostic[start:], ""
        if isinstance(error, DeviceFault):  # addresses and threads differ from case to case
            line = re.sub(r"\b0x[0-9a-f]+|\([\d, ]+\)", "...", line)
        facts["cause"] = f"{type(error).__name__}: {line.strip()[:200]}"
    return {**facts, "kernel": kernel, "message": message}


def context(item: pytest.Item, record: Record, crumbs: breadcrumbs.Breadcrumbs) -> str:
    """The lines under a failure: what ran where, and the command that repeats it."""
    was_shrunk = record.get("finding", {}).get("smallest")  # so the last launch was for another problem
    lines = {
        **({"kernel": crumbs["kernel"]} if was_shrunk else {"last launch": crumbs["launch"]}),
        "problem": crumbs["problem"],
        "example": crumbs["example"],
        "device": describe_device(record) if "mode" in record else "",
        "seed": str(seed(item.config)),
        "repeat": _command(item, record),
    }
    return "\n".join(f"{name + ':':<13}{text}" for name, text in lines.items() if text)


def advice_to_emulate(item: pytest.Item, record: Record) -> str:
    """For a fault on a card."""
    given = options.of(item.config)
    if "cpu" in given.backends:
        how = "see this test's run on the cpu backend"
    else:
        name = item.nodeid if len(given.backends) == 1 else item.nodeid.partition("[")[0]
        words = ["--gpukernel-backend=cpu", f"--gpukernel-arch={','.join(given.archs) or record['arch']}"]
        how = f"run\n{shlex.join([*_start_of_command(item, name), *words])}"
    return f"A card gives no operand or source line for a fault, but the emulator does: {how}"


def describe_device(record: Record) -> str:
    return {
        "hardware": "{device} ({arch}, {backend})",
        "emulated": "the CPU emulator, imitating {arch}",
        "compile-only": "{arch}, compiled only",
    }[record["mode"]].format_map(record)


def _start_of_command(item: pytest.Item, nodeid: str) -> list[str]:
    config = item.config
    file, mark, name = nodeid.partition("::")
    path = os.path.relpath(config.rootpath / file, config.invocation_params.dir) if file else str(item.path)
    return ["pytest", path + mark + name, f"--gpukernel-seed={seed(config)}"]


def _command(item: pytest.Item, record: Record) -> str:
    config, words = item.config, _start_of_command(item, item.nodeid)
    if record.get("mode") == "compile-only":
        words.append("--gpukernel-compile-only")
    elif len(backends := options.of(config).backends) > 1:
        words.append(f"--gpukernel-backend={','.join(backends)}")
    elif "backend" in record:
        words.append(f"--gpukernel-backend={record['backend']}")
    if archs := options.of(config).archs:
        words.append(f"--gpukernel-arch={','.join(archs)}")  # all of them, as they are in the test's id
    if tool := options.of(config).sanitizer:
        words.append(f"--gpukernel-sanitizer={tool}")
    return shlex.join(words)


def _plain(value: Any) -> Any:
    """xdist ends the whole run on a value that is not of a built-in type."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items() if not str(key).startswith("_")}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    return _plain(value.tolist()) if hasattr(value, "tolist") else repr(value)
