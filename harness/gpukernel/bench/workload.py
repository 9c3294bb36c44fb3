"""A problem's operands on the device, for timing any number of kernels on."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from gpukernel.check.contract import Contract, Run, Session, contract_of
from gpukernel.check.operands import Prepare, replacements
from gpukernel.check.trial import Conditions
from gpukernel.core.errors import CHECKS
from gpukernel.core.problem import Problem

if TYPE_CHECKING:
    from gpukernel.device import Device


class Workload:
    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        contract.load(contract.timing_recipe, Conditions("start"))
        contract.device.synchronize()
        self._arrays = {name: operand.array for name, operand in contract.operands.items()}

    @property
    def description(self) -> str:
        return self._contract.describe(self._contract.problem)[0]

    @property
    def bytes_moved(self) -> int:
        """If each operand is read or written once."""
        passes = {"inout": 2, "workspace": 0}
        return sum(each.array.nbytes * passes.get(each.role, 1) for each in self._contract.operands.values())

    def bind(self, run: Run, prepare: Prepare | None = None, stream: object = None) -> Callable[[], object]:
        """`run` with its arguments, after `prepare` has had its say."""
        contract, problem = self._contract, self._contract.problem
        given = {**self._arrays, **replacements(contract.device, prepare, problem, self._arrays)}
        return functools.partial(contract.call, run, problem, given | ({"stream": stream} if stream else {}))


@contextlib.contextmanager
def workload(device: Device, problem: Problem) -> Iterator[Workload]:
    """The data is dense and random, as a card's speed depends on it."""
    session = Session(device, lambda: None, None, None, frozenset(CHECKS), 0)
    with contextlib.closing(contract_of(problem)(session, problem)) as contract:
        yield Workload(contract)
