"""Follows each test in the process that runs it, and turns what happened into the right outcome."""

from __future__ import annotations

import contextlib
import functools
import gc
import traceback
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from gpukernel.core import arch, journal, settings
from gpukernel.core.errors import CompiledOnly, DeviceFault, Unsupported
from pytest_gpukernel import breadcrumbs, devices, markers, options, records, roles, sharing
from pytest_gpukernel.capture import flush_host

if TYPE_CHECKING:
    from gpukernel.device import Device

DEVICE: pytest.StashKey[Device] = pytest.StashKey()
NEEDS_RESTART = pytest.StashKey[bool]()  # the test left this process unfit for the next one
_HELD_BEFORE = pytest.StashKey[set[int] | None]()
_PER_PHASE = ("builds", "remarks", "finding", "compiled", "benchmarks", "leaked")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if roles.is_handed_over(item):
        return (yield)
    crumbs = breadcrumbs.of(item.config)
    crumbs.clear()
    with contextlib.ExitStack() as stack:
        stack.enter_context(journal.listening(crumbs.follow))
        stack.enter_context(journal.listening(functools.partial(_note, item, records.of(item))))
        if markers.is_ours(item):
            place = devices.place_of(item)._asdict()
            if len(options.of(item.config).backends) == 1:
                del place["backend"]  # a test may choose another through its variable
            stack.enter_context(settings.override(seed=records.seed(item.config), **place))
        return (yield)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Runs after `skipif` and before the fixtures."""
    if not markers.is_ours(item):
        return
    demands = markers.arch_demands(item)
    try:
        markers.timeout(item)
    except ValueError as error:
        raise pytest.fail.Exception(f"gpu_timeout: {error}", pytrace=False) from None
    records.of(item)["seed"] = records.seed(item.config)
    config, place = item.config, devices.place_of(item)
    device = (
        devices.card(config, place.backend) if markers.needs_card(item) else devices.any_device(config, place)
    )
    for patterns in demands:
        if not any(arch.matches(device.info.target, pattern) for pattern in patterns):
            pytest.skip(f"needs {' or '.join(patterns)}, not {device.arch}")
    item.stash[DEVICE] = device
    records.note_device(item, device.info)
    sharing.acquire(item.config, device)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    device = item.stash.get(DEVICE, None)
    if device is None:
        return (yield)
    item.stash[_HELD_BEFORE] = set(device.allocations())
    try:
        yield
        # Launches do not wait, and the fault of one that nobody waited for must not hit the next test.
        if device.info.survives_faults or not device.faulted:
            device.synchronize()
    finally:
        item.stash[NEEDS_RESTART] = device.lost
        flush_host()
    if device.compile_only:
        raise CompiledOnly


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    _excuse(item, call)
    report = yield
    if _excuse(item, call):  # unittest's errors only appear meanwhile
        report.outcome, report.longrepr = (
            "skipped",
            ("", 0, f"Skipped: {call.excinfo and call.excinfo.value}"),
        )
    record = records.of(item)
    if not record:
        return report
    if report.skipped and isinstance(report.longrepr, tuple) and _raised_by_us(report.longrepr[0]):
        path, line, _ = item.reportinfo()
        report.longrepr = (str(path), (line or 0) + 1, report.longrepr[2])
    if report.failed and "mode" in record:
        _explain(item, call, report)
    if call.when != "teardown" and not report.passed:
        item.stash[_HELD_BEFORE] = None  # its traceback holds its arrays
    if call.when == "teardown":
        _note_leak(item)
    report.gpukernel = dict(record)  # type: ignore[attr-defined]
    for key in _PER_PHASE:
        record.pop(key, None)
    return report


def _note(item: pytest.Item, record: records.Record, entry: journal.Entry) -> None:
    if isinstance(entry, journal.Launching):
        if "mode" not in record:  # a test that opened a device itself
            for device in devices.opened():
                if device.backend == entry.backend:
                    records.note_device(item, device.info)
    elif isinstance(entry, journal.Built):
        builds = record.setdefault("builds", {})
        builds[entry.origin] = builds.get(entry.origin, 0) + 1
    elif isinstance(entry, journal.Checking):
        record["problem"] = entry.problem
    elif isinstance(entry, journal.Remark) and entry.text not in record.setdefault("remarks", []):
        record["remarks"].append(entry.text)


def _excuse(item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
    """Replace an exception that is no failure. Returns whether it is now a skip."""
    error = call.excinfo.value if call.excinfo else None
    if call.when == "teardown" and (isinstance(error, CompiledOnly) or item.stash.get(NEEDS_RESTART, False)):
        call.excinfo = None  # with a dead GPU every clean-up fails, and the fault is already reported
        return False
    if isinstance(error, CompiledOnly):
        records.of(item)["compiled"] = True
        reason = f"compiled for {records.of(item).get('arch', 'a GPU')}, not run"
    elif isinstance(error, Unsupported) and not options.of(item.config).no_skips:
        reason = str(error)
        records.of(item).setdefault("seed", records.seed(item.config))
    else:
        return False
    try:
        raise pytest.skip.Exception(reason)
    except pytest.skip.Exception:
        call.excinfo = pytest.ExceptionInfo.from_current()
    return True


def _raised_by_us(path: str) -> bool:
    return path in ("", __file__, devices.__file__)


def _explain(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    record, crumbs = records.of(item), breadcrumbs.of(item.config)
    error = call.excinfo.value if call.excinfo else None
    if error:
        record["finding"] = records.finding(error, crumbs["kernel"])
    # The emulator recovers, but a kernel that strayed may first have hit memory that was mapped.
    if any(isinstance(each, DeviceFault) for each in _causes(error)):
        item.stash[NEEDS_RESTART] = True
    if DEVICE not in item.stash:
        return
    text = records.context(item, record, crumbs)
    if isinstance(error, Unsupported):
        text += f"\nThis would be a skip, but for {options.origin(item.config, 'no_skips')}."
    elif item.stash.get(NEEDS_RESTART, False) and record["mode"] == "hardware":
        text += f"\n{records.advice_to_emulate(item, record)}"
    elif record["mode"] != "hardware" and not options.of(item.config).triton and _starts_torch_cuda(error):
        text += "\nThis code asks torch for a card. With --gpukernel-triton, the imitated one answers."
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("gpukernel", text)
    else:
        report.longrepr = f"{report.longrepr}\n\n{text}"


def _starts_torch_cuda(error: BaseException | None) -> bool:
    frames = (frame for each in _causes(error) for frame, _ in traceback.walk_tb(each.__traceback__))
    return any(frame.f_globals.get("__name__") == "torch.cuda" for frame in frames)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _note_leak(item: pytest.Item) -> None:
    """Note the memory that the test's body took and that is still held after its fixtures have gone."""
    before = item.stash.get(_HELD_BEFORE, None)
    if before is None:
        return
    device = item.stash[DEVICE]
    if device.allocations().keys() - before:
        getattr(item, "funcargs", {}).clear()  # as pytest is about to
        gc.collect()
        if leaked := sum(size for serial, size in device.allocations().items() if serial not in before):
            records.of(item)["leaked"] = leaked
