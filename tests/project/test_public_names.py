"""What users may rely on. A line of public_names.txt may gain optional arguments, but never go."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import pytest

from gpukernel.cli import _COMMANDS, _parser
from pytest_gpukernel import options

MODULES = [
    *(f"gpukernel.{name}" for name in ("audit", "bench", "check", "configs", "jit", "kpack", "predictor")),
    *("gpukernel", "gpukernel.packing", "gpukernel.shapes", "gpukernel.tuning"),
    *("gpukernel_kernels", "gpukernel_models", "pytest_gpukernel", "pytest_gpukernel.strategies"),
]
HANDED_OUT = {f"gpukernel.{name}" for name in ("Array", "Device", "Event", "Function", "Kernel", "Stream")}
# Other subpackages call these, but they are not promised.
INTERNAL = {
    "Array": ("element", "span"),
    "Device": ("allocate", "allocations", "load_kernel", "load_module", "shares_memory_with", "trim"),
    "Family": ("bound",),
    "Kernel": ("gpu_binary", "start_packed"),
}
PINNED = Path(__file__).with_name("public_names.txt")


def exported():
    for module in map(importlib.import_module, sorted(MODULES)):
        yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in sorted(module.__all__))


def signature(function):
    kept = [
        each.replace(annotation=each.empty, default=each.default if is_plain(each.default) else ...)
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def is_plain(value):
    return value is inspect.Parameter.empty or isinstance(value, int | float | str | tuple | None)


def members(name, kind):
    is_built_by_users = dataclasses.is_dataclass(kind) or inspect.isfunction(kind.__init__)
    yield name + (signature(kind) if is_built_by_users and name not in HANDED_OUT else "")
    left_out = {*INTERNAL.get(kind.__name__, ()), *getattr(kind, "__dataclass_fields__", ())}
    for member, value in inspect.getmembers(kind):
        is_ours = any(member in vars(base) and "gpukernel" in base.__module__ for base in kind.__mro__)
        if is_ours and not member.startswith("_") and member not in left_out:
            yield f"{name}.{member}" + (signature(value) if inspect.isroutine(value) else "")


def surface():
    for name, value in exported():
        if inspect.isclass(value):
            yield from members(name, value)
        else:
            yield name + (signature(value) if inspect.isfunction(inspect.unwrap(value)) else "")
    yield from (f"pytest {option.flag}" for option in options.OPTIONS)
    for command in _COMMANDS:
        yield from flags(f"gpukernel {command}", _parser(command)._actions[-1].choices[command])


def flags(command, parser):
    yield " ".join([command, *(flag for action in parser._actions[1:] for flag in action.option_strings)])
    for action in parser._actions:
        for name, inner in action.choices.items() if isinstance(action.choices, dict) else ():
            yield from flags(f"{command} {name}", inner)


def test_the_surface_is_as_pinned():
    assert list(surface()) == PINNED.read_text().splitlines()


@pytest.mark.parametrize(
    ("name", "value"), [each for each in exported() if callable(each[1])], ids=lambda x: ""
)
def test_a_public_name_has_a_docstring(name, value):
    assert value.__doc__, name
    assert not value.__doc__.startswith(f"{value.__name__}("), "a dataclass makes this one up"
