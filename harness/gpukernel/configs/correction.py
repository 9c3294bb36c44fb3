"""Moves an invalid config to the nearest valid one, and says why each field changed."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from gpukernel.configs.faults import find_faults
from gpukernel.configs.field_types import settle_types
from gpukernel.configs.record import DEFAULTS, KernelConfig, Values
from gpukernel.configs.rules import Fault, brief
from gpukernel.configs.search import changes, nearest
from gpukernel.configs.space import space_of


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
    mistyped = settle_types(values)
    space = space_of(values)
    faults = mistyped + find_faults(space, dict(values))
    if not faults:
        return config, False, []
    found = nearest(space, values)
    changed = retyped(mistyped, found) | changes(values, found)
    explanations = explain(given, changed, faults)
    if given["block_size"] != (threads := space.family(found).threads(found)):
        changed["block_size"] = threads
        explanations.append(_sentence("block_size", given, threads, "it follows from the waves"))
    corrected = copy.copy(config)
    vars(corrected).update(changed)
    return corrected, True, explanations


def retyped(mistyped: Iterable[Fault], found: Values) -> Values:
    """The final values of the fields that had a wrong type."""
    return {name: found[name] for each in mistyped for name in each.given}


def explain(given: Values, changed: Values, faults: list[Fault]) -> list[str]:
    """One sentence for each changed field, with the rule that it broke."""
    reasons = {name: each.reason for each in reversed(faults) for name in each.given}
    return [
        _sentence(
            name,
            given,
            value,
            reasons.get(name) or f"the least change that settles this: {faults[-1].reason}",
        )
        for name, value in changed.items()
    ]


def _sentence(name: str, given: Values, value: object, reason: str) -> str:
    return f"{name}: {brief(given[name])} -> {value!r}: {reason}"
