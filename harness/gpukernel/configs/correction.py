"""Moves an invalid config to the nearest valid one, and says why each field changed."""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import NamedTuple

from gpukernel.configs.faults import find_faults
from gpukernel.configs.field_types import settle_types
from gpukernel.configs.record import DEFAULTS, KernelConfig, Values
from gpukernel.configs.rules import Fault, brief
from gpukernel.configs.search import changes, nearest
from gpukernel.configs.space import Space, space_of


class Repair(NamedTuple):
    """New values for some fields, and one sentence for each."""

    changes: Values
    explanations: list[str]


def auto_correct_kernel_config(
    config: KernelConfig, verbose: bool = False
) -> tuple[KernelConfig, bool, list[str]]:
    """Return the nearest valid config, whether it differs, and one explanation for each changed field.

    A valid config comes back as it is, and any other as a copy. The dtypes, layout and target never
    change: if they allow no valid config, this raises a `ValueError`. `verbose` does nothing.
    """
    if not isinstance(config, KernelConfig):
        raise TypeError(f"expected a KernelConfig, not {type(config).__name__}; see KernelConfig.from_dict")
    given = DEFAULTS | vars(config)
    values = dict(given)
    faults = settle_types(values)
    space = space_of(values)
    mistyped = [name for each in faults for name in each.given]
    faults += find_faults(space, dict(values))
    if not faults:
        return config, False, []
    repair = repair_fields(space, given, values, nearest(space, values), faults, mistyped)
    corrected = copy.copy(config)
    vars(corrected).update(repair.changes)
    return corrected, True, repair.explanations


def repair_fields(
    space: Space,
    given: Values,
    settled: Values,
    found: Values,
    faults: list[Fault],
    mistyped: Collection[str],
) -> Repair:
    """The way from `given` (`settled`, once its types are right) to the valid config `found`."""
    changed = {name: found[name] for name in mistyped} | changes(settled, found)
    reasons = {name: each.reason for each in reversed(faults) for name in each.given}
    if given["block_size"] != (threads := space.family(found).threads(found)):
        changed["block_size"], reasons["block_size"] = threads, "the number of threads follows from the waves"
    knock_on = f"the smallest change that settles this: {faults[-1].reason}"
    explanations = [
        f"{name}: {brief(given[name])} -> {value!r}: {reasons.get(name, knock_on)}"
        for name, value in changed.items()
    ]
    return Repair(changed, explanations)
