"""Calls `run` as a busy program would: behind late inputs, behind a slow predecessor, or from a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpukernel.check.guarded import Guarded, poison_of
from gpukernel.check.trial import Conditions
from gpukernel.core.errors import DeviceFault, KernelCheckError
from gpukernel.device import Device, Stream
from gpukernel.device.backend import Transfer


class Launching:
    """It holds copies of the operands, and so must live until the device is done."""

    def __init__(
        self, device: Device, stream: Stream, operands: Sequence[Guarded], conditions: Conditions
    ) -> None:
        """Hides the operands' contents. The inputs come first among `operands`."""
        self._device, self._stream, self._conditions = device, stream.handle, conditions
        hidden = [each for each in operands if each.role != "workspace" and each.extent]
        if conditions.dependent:  # weights are ready long before, and may be fetched early
            hidden = [each for each in hidden if each.role != "in" or each is operands[0]]
        self._stashes = [device.empty(each.extent, "uint8") for each in hidden]
        self._returns = []
        for operand, stash in zip(hidden, self._stashes, strict=True):
            address, size = operand.array.ptr, operand.extent
            device.driver.copy(Transfer("within", stash.ptr, address, size), 0)
            # A graph runs on these too, and zeros are harmless as indices.
            device.driver.fill(
                address, bytes([0 if conditions.graph else poison_of(operand.element)]), size, 0
            )
            self._returns.append(Transfer("within", address, stash.ptr, size))
        device.synchronize()
        if not (conditions.graph or conditions.dependent):  # unwatched, so that the wrong stream is named
            device.driver.hold_up(self._stream)
            self._restore()

    def call(self, run: Callable[[], object]) -> object:
        __tracebackhide__ = True
        driver, conditions = self._device.driver, self._conditions
        if conditions.graph:
            return self._replayed(run)
        if conditions.dependent:
            assert driver.serving is not None
            driver.serving.precede(self._returns, self._stream)
        return run()

    def _replayed(self, run: Callable[[], object]) -> object:
        """The second replay is judged, so that what only the host resets shows too."""
        __tracebackhide__ = True
        serving, returned = self._device.driver.serving, []
        assert serving is not None
        try:
            with serving.graph_of(lambda: returned.append(run()), self._stream) as replay:
                self._device.synchronize()
                replay()
                self._restore()
                replay()
                self._device.synchronize()
        except DeviceFault:
            raise
        except Exception as error:
            cause, told = "it cannot be captured in a CUDA graph", str(error).partition("\n")[0]
            raise KernelCheckError(f"values: {cause}: {told}", check="values", cause=cause) from error
        return returned[0]

    def _restore(self) -> None:
        for each in self._returns:
            self._device.driver.copy(each, self._stream)
