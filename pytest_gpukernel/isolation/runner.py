"""Runs the tests that the supervisor names, and tells it all that pytest's reporters would be told."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import math
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Generator
from logging import StreamHandler
from typing import Any, NoReturn

import pytest

from gpukernel.core.processes import Channel, die_with_parent
from pytest_gpukernel import _compat, breadcrumbs, devices, markers, options, outcomes, records, roles
from pytest_gpukernel.capture import flush_host
from pytest_gpukernel.isolation import sanitizer

_REPORTING = ("runtest_logstart", "runtest_logreport", "runtest_logfinish", "warning_recorded")
_UNBUFFERED = 2
CHANNEL = pytest.StashKey[Channel]()  # to the supervisor, in a runner that collects for itself


def serve_after_fork(session: pytest.Session, channel: Channel, files: list[int]) -> NoReturn:
    try:
        gc.freeze()  # or each collection would copy the pages that the two processes share
        _compat.disown_fixtures(session)  # they belong to the supervisor
        Runner(session, channel, files).serve()
    except Exception:
        channel.send("error", traceback.format_exc())
    finally:
        os._exit(0)


class Fresh:
    """Makes a newly started pytest a runner: it collects in silence, and never finishes its session."""

    def __init__(self, config: pytest.Config, descriptors: list[int]) -> None:
        die_with_parent()
        self._channel, self._files = Channel(descriptors[0]), descriptors[1:]
        try:
            config.stash[records.SEED], self._worker_input = self._channel.receive()
        except (EOFError, KeyboardInterrupt):
            os._exit(0)
        config.stash[roles.IS_RUNNER] = True
        config.stash[CHANNEL], config.option.cacheclear = self._channel, False
        roles.run_without_xdist(config)
        self._terminal: Any = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        manager = session.config.pluginmanager
        self._terminal = manager.get_plugin("terminalreporter")
        others = [self._terminal] if self._terminal else []
        _compat.withhold(
            session.config, ("collection", "collectreport", "collection_finish", "deselected"), others
        )
        with _compat.silenced(self._terminal):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        try:
            _compat.use_temporary_folder(session.config, *self._channel.receive())
            if self._worker_input:
                session.config.workerinput = self._worker_input  # type: ignore[attr-defined]
            Runner(session, self._channel, self._files).serve()
        except Exception:
            self._channel.send("error", traceback.format_exc())
        finally:
            os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> NoReturn:
        os._exit(3)  # collection failed, and files such as JUnit's are the supervisor's to write


class Runner:
    def __init__(self, session: pytest.Session, channel: Channel, files: list[int]) -> None:
        self._session, self._config, self._channel = session, session.config, channel
        self._items = {item.nodeid: item for item in session.items}
        self._breadcrumbs = self._config.stash[breadcrumbs.BREADCRUMBS] = breadcrumbs.Breadcrumbs(files[0])
        self._config.stash[roles.IS_RUNNER] = True
        self._has_begun = False  # pytest tells a new plugin of every earlier warning
        self._share_output(*files[1:])
        option, logging = self._config.option, self._config.pluginmanager.get_plugin("logging-plugin")
        self._prints_as_it_goes = (
            getattr(option, "capture", "no") != "fd"
            or getattr(option, "setupshow", False)
            or isinstance(getattr(logging, "log_cli_handler", None), StreamHandler)
        )
        manager = self._config.pluginmanager
        others = list(manager.get_plugins())
        manager.register(self)
        _compat.withhold(self._config, _REPORTING, others)
        if options.of(self._config).sanitizer:
            manager.register(sanitizer.Findings())

    def serve(self) -> None:
        try:
            while not self._run(*self._channel.receive()):
                pass
        except EOFError:
            pass
        except KeyboardInterrupt:
            self._channel.send("interrupted")
        except pytest.exit.Exception as request:
            self._channel.send("exit", request.msg, request.returncode)
        except BaseException:
            self._channel.send("error", traceback.format_exc())
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor will not wait for long
            with contextlib.suppress(BaseException):
                _compat.tear_down(self._session, None)
            flush_host()

    def _run(self, name: str, following: str | None) -> bool:
        """`following` is empty if the next test runs elsewhere. Returns whether this process must go."""
        if name not in self._items:
            raise LookupError(f"{name} was not collected again; test ids must be the same in every process")
        item, session = self._items[name], self._session
        nextitem = None if following is None else self._items.get(following, session)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        self._breadcrumbs.allow(math.inf)
        if lines := _compat.take_coverage():
            self._tell("coverage", lines)
        if session.shouldstop or session.shouldfail:
            self._tell("stop", session.shouldstop, session.shouldfail)
        must_restart = item.stash.get(outcomes.NEEDS_RESTART, False) or any(
            each.lost for each in devices.opened()
        )
        self._channel.send("done", must_restart)
        return must_restart

    def _tell(self, *message: object, wait: bool = True) -> None:
        """Waiting for the answer keeps the two processes' output in order."""
        with self._breadcrumbs.waiting():
            self._channel.send(*message)
            if wait:
                self._channel.send("caught up?")
                self._channel.receive()

    def _share_output(self, output: int, errors: int, stack: int) -> None:
        """Capture into the supervisor's files, so that it has what a dying test wrote."""
        for shared, own in zip((output, errors), _compat.capture_files(self._config), strict=False):
            os.dup2(shared, own)
        libc = ctypes.CDLL(None)
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, 0)
        faulthandler.enable(stack, all_threads=False)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        is_quiet = not report.failed and not self._prints_as_it_goes
        self._tell("report", data if _portable(data) is data else _portable_parts(data), wait=not is_quiet)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest" and self._has_begun:
            message, category = warning_message.message, warning_message.category
            if _portable((message, category)) != (message, category):
                message, category = UserWarning(f"{category.__name__}: {message}"), UserWarning
            self._tell("warning", message, category, warning_message.filename, warning_message.lineno)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self._has_begun = True
        self._start_phase(item)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self._start_phase(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._start_phase(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, object, object]:
        self._breadcrumbs.allow(math.inf)
        return (yield)

    def pytest_enter_pdb(self) -> None:
        self._breadcrumbs.allow(math.inf)
        self.pytest_timeout_cancel_timer()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool | None:
        """pytest-timeout's signal waits for Python, which a hung kernel never returns to.

        So the supervisor keeps that time too. It also stands in for the thread, which would end this process.
        """
        if sys.modules["pytest_timeout"].is_debugging():
            return None
        self._channel.send("pytest-timeout", settings.timeout, settings.method == "signal")
        return settings.method == "thread" or None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._channel.send("pytest-timeout", math.inf, False)

    def _start_phase(self, item: pytest.Item) -> None:
        self._breadcrumbs.keep_state(records.of(item))
        with contextlib.suppress(ValueError):  # a bad marker, which fails the test
            self._breadcrumbs.allow(markers.timeout(item))


def _portable_parts(data: dict[str, object]) -> dict[str, object]:
    return {key: _portable(value) for key, value in data.items()}


def _portable(value: object) -> object:
    """A test may attach anything to its report."""
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return [tuple(map(str, each)) for each in value] if isinstance(value, list) else repr(value)
    return value
