"""The conditions under which a kernel is run once, and what came of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from gpukernel.check.guarded import Placement
from gpukernel.check.tools import Tally
from gpukernel.core.errors import DeviceFault
from gpukernel.core.races import Race, Watch

if TYPE_CHECKING:
    from gpukernel.check.message import Picture

FINITE = 0x3C  # as every byte of any number, a small one that is not zero
_HUGE = 0x7B  # likewise, one that wins a maximum, which passes over NaN


@dataclass(frozen=True)
class Conditions:
    """All but the inputs that a result might depend on. The defaults are the kindest."""

    placement: Placement = "middle"
    poison_padding: bool = False  # of the inputs; otherwise it is zero
    poison_output: bool = False  # otherwise it starts finite and non-zero
    output_padding: int = FINITE
    workspace: int = 0  # each byte of it
    shared: int = 0  # each byte of unwritten shared memory
    reverse: bool = False
    late: bool = False
    watch: Watch = "off"
    graph: bool = False  # `run` is captured, and replayed
    dependent: bool = False  # `run` follows a kernel that lets it start early

    def benign(self) -> Conditions:
        return Conditions(self.placement)


@functools.cache
def hostile_conditions(checks: frozenset[str], *, late: bool = False) -> tuple[Conditions, ...]:
    """Three that differ in every way. The first two keep their addresses, as a cache might key on them."""
    rounds = [
        Conditions("end", True, True, 0xFF, 0xFF, 0xFF, False, late, "races"),
        Conditions("end", True, True, FINITE, FINITE, _HUGE, True, late, "races"),
        Conditions("start", True, True, FINITE, 0xFF, _HUGE | 0x80, False, late),
    ]
    waived: dict[str, dict[str, Any]] = {
        "bounds": {"placement": "middle", "poison_padding": False},
        "unwritten": {"poison_output": False},
        "repeat": {"workspace": 0, "shared": 0, "reverse": False},
        "race": {"watch": "off"},
    }
    changes = {key: value for check in waived.keys() - checks for key, value in waived[check].items()}
    return tuple(replace(each, **changes) for each in rounds)


class Stray(NamedTuple):
    operand: str
    nbytes: int
    place: str  # of the first


@dataclass
class Outcome:
    tally: Tally
    fault: DeviceFault | None = None
    fault_place: str = ""
    stray: Stray | None = None
    changed: str | None = None  # an input
    left_dirty: bool = False  # what changed is a zeroed workspace
    launched: bool = True
    picture: Picture | None = None  # if the host judged
    races: Sequence[Race] = ()
    undefined: Sequence[Race] = ()  # reads of undefined values, if the watch was to explain

    @property
    def symptom(self) -> str | None:
        """What went wrong, before anyone asks why."""
        found = {"fault": self.fault, "stray": self.stray, "changed": self.changed, "race": self.races}
        return next((name for name, seen in found.items() if seen), "wrong" if self.tally.wrong else None)
