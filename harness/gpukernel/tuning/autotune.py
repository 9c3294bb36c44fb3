"""Triton's configs, `autotune` lists and errors, without importing Triton."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from gpukernel.core.errors import Unsupported


def autotuner_of(kernel: object) -> Any:
    """What `triton.autotune` made, also under `triton.heuristics`; or None."""
    while is_tritons(kernel, "KernelInterface"):
        if is_tritons(kernel, "Autotuner"):
            return kernel
        kernel = getattr(kernel, "fn", None)
    return None


def is_tritons(value: object, *names: str) -> bool:
    """Whether it is of one of Triton's classes."""
    return any(
        kind.__name__ in names and kind.__module__.startswith("triton") for kind in type(value).__mro__
    )


def keywords_of(config: Any) -> dict[str, Any]:
    """As a launch takes them. A dtype is given by its name, since a sweep is JSON."""
    given = config.all_kwargs().items()
    return {name: str(value) if is_tritons(value, "dtype") else value for name, value in given}


@contextlib.contextmanager
def pinned(tuner: Any, config: Any) -> Iterator[None]:
    """Within, launches of the kernel use this one config, with its `pre_hook`, and time nothing."""
    listed, launch = tuner.configs, type(tuner).run

    def run(*arguments: Any, **keywords: Any) -> Any:
        if prune := tuner.early_config_prune:
            kept = prune(list(listed), dict(zip(tuner.arg_names, arguments, strict=False)), **keywords)
            if config.all_kwargs() not in (each.all_kwargs() for each in kept):
                raise Unsupported("the kernel's early_config_prune leaves it out")
        return launch(tuner, *arguments, **keywords)

    tuner.configs, tuner.run = [config], run
    try:
        yield
    finally:
        tuner.configs = listed
        del tuner.run
