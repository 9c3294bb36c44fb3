"""The exceptions that the harness raises."""

from __future__ import annotations

import re
from typing import Any, Literal

CHECKS = ("values", "precision", "unwritten", "bounds", "inputs", "repeat", "race")


class GpuKernelError(Exception):
    """The base of this package's own exceptions."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process borders, and subclasses have keyword-only facts that pickle would drop.
        return _restore, (type(self), self.args, self.__dict__)


def _restore(kind: type[GpuKernelError], args: tuple[Any, ...], facts: dict[str, Any]) -> GpuKernelError:
    error = kind.__new__(kind, *args)
    error.args = args
    error.__dict__.update(facts)
    return error


class CompileError(GpuKernelError):
    """Source did not compile. The message holds the compiler's own, with the user's file and line.

    `log` is all that the compiler printed. `cause` is "entry" if only the entry point's name is wrong;
    "missing" if this machine lacks a compiler or a header, or the code is for the other vendor; and "crash"
    if the compiler died or ran out of room or time, which says nothing about the source.
    """

    def __init__(
        self, message: str, *, log: str = "", cause: Literal["source", "entry", "missing", "crash"] = "source"
    ) -> None:
        super().__init__(message)
        self.log, self.cause = log, cause

    @property
    def errors(self) -> list[str]:
        return [line for line in self.log.splitlines() if re.match(r"(?! ).*\berror\b[^:]*:", line)]

    @property
    def diagnostic(self) -> str:
        """The compiler's first error, if it gave one."""
        return next(iter(self.errors), "")

    def with_hint(self, hint: str) -> CompileError:
        return CompileError(f"{self}\n{hint}", log=self.log, cause=self.cause)


class DeviceError(GpuKernelError):
    """The driver refused a call, or a GPU is present but cannot be used."""


class NoDevice(DeviceError):
    """There is no GPU of the kind asked for, as opposed to one that is there but unusable."""


class OutOfMemory(DeviceError):
    """The device has no room for an allocation."""


class DeviceFault(DeviceError):
    """A kernel died. On a real card the process cannot use that GPU again; the emulator recovers.

    Only the emulator knows `address`, `access`, and whether that was `in_shared` memory.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Literal["address", "misaligned", "assert", "trap", "barrier", "other"] = "other",
        address: int | None = None,
        access: Literal["read", "write"] | None = None,
        in_shared: bool = False,
    ) -> None:
        super().__init__(message)
        self.in_shared = in_shared
        self.kind = kind
        self.address = address
        self.access = access


class LaunchError(GpuKernelError, TypeError, ValueError):
    """A call does not fit the kernel's parameter list or the device's limits. Nothing was launched."""


class Unsupported(GpuKernelError):
    """This device cannot do what was asked. The pytest plugin reports it as a skip."""

    diagnostic = ""  # the host compiler's, if sound source failed to build for the emulator


class CompiledOnly(BaseException):
    """A result was read in a compile-only run, which ends the test.

    Not an `Exception`, so that neither a test's own handlers nor Hypothesis take it for a failure.
    """


class KernelCheckError(GpuKernelError, AssertionError):
    """A kernel is wrong. `check` names the check that caught it.

    `cause` is the likely cause in a few words, or None where the evidence shows none. `smallest` is the
    smallest problem found to fail too, and `error_map` the lines that show where the result is wrong.
    """

    def __init__(
        self,
        message: str,
        *,
        check: str,
        cause: str | None = None,
        smallest: Any = None,
        error_map: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.check = check
        self.cause = cause
        self.smallest = smallest
        self.error_map = error_map
