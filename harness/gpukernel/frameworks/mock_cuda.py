"""Lets code that was written for a card use CPU tensors: `device="cuda"`, `.cuda()`, `torch.cuda`'s queries.

torch's own code and ours are told the truth, so neither tries to start CUDA.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from gpukernel.device import Device
from gpukernel.frameworks import mock_autocast
from gpukernel.frameworks.imports import once_imported

_FACTORIES = """arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace
normal ones ones_like rand rand_like randint randint_like randn randn_like randperm scalar_tensor tensor
tril_indices triu_indices zeros zeros_like set_default_device
bartlett_window blackman_window empty_permuted hamming_window hann_window kaiser_window""".split()
_METHODS = ("to", "new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_DO_NOTHING = ("synchronize", "empty_cache", "set_device", "manual_seed", "manual_seed_all", "init")
_CARD = torch.device("cuda", 0)
_TRUTHFUL = ("torch", "gpukernel", "pytest_gpukernel")


@contextlib.contextmanager
def active(device: Device) -> Iterator[None]:
    real_device = torch.Tensor.device.__get__
    seen = {
        "device": lambda tensor: _CARD if real_device(tensor).type == "cpu" else real_device(tensor),
        "is_cuda": lambda tensor: real_device(tensor).type != "meta",
    }
    replaced: list[tuple[Any, str, Any]] = [
        *((torch, name, _on_the_cpu(getattr(torch, name))) for name in _FACTORIES),
        *((torch.Tensor, name, _on_the_cpu(getattr(torch.Tensor, name))) for name in _METHODS),
        (torch, "Generator", _Generator),
        (torch.cuda.device, "__init__", lambda guard, device: guard.__dict__.update(idx=-1, prev_idx=-1)),
        *((torch.Tensor, name, lambda tensor, *_, **__: tensor) for name in ("cuda", "pin_memory")),
        (torch.Tensor, "get_device", _for_users(torch.Tensor.get_device, lambda _: _CARD.index)),
        *(
            (torch.Tensor, name, property(_for_users(getattr(torch.Tensor, name).__get__, each)))
            for name, each in seen.items()
        ),
        *(
            (torch.cuda, name, _for_users(getattr(torch.cuda, name), each))
            for name, each in _queries(device).items()
        ),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, value in (*replaced, *stack.enter_context(mock_autocast.replacements())):
            stack.enter_context(_replacing(owner, name, value))
        stack.enter_context(once_imported("torch._dynamo", _uncompiled))
        yield


def default_device() -> Any:
    """Where tensors seem to be."""
    return _CARD if isinstance(torch.Tensor.device, property) else torch.device("cpu")


def _uncompiled() -> Any:
    """Inductor would write code for the CPU, in which a user's Triton kernel has no place."""
    return (
        torch.compiler.set_stance("force_eager")
        if hasattr(torch.compiler, "set_stance")
        else contextlib.nullcontext()
    )


@contextlib.contextmanager
def _replacing(owner: object, name: str, value: object) -> Iterator[None]:
    """What the suite itself puts there meanwhile, as a conftest.py may, stays."""
    patch = mock.patch.object(owner, name, value)
    patch.__enter__()
    try:
        yield
    finally:
        if vars(owner).get(name) is value:
            patch.__exit__(None, None, None)


def _queries(device: Device) -> dict[str, Callable[..., Any]]:
    def properties(*_: object, **__: object) -> SimpleNamespace:
        info = device.info
        major, minor = divmod(int("".join(filter(str.isdigit, info.arch.name))), 10)
        return SimpleNamespace(
            name=info.name,
            major=major,
            minor=minor,
            multi_processor_count=info.multiprocessors,
            total_memory=info.memory,
            warp_size=info.arch.lanes,
            L2_cache_size=info.l2_cache,
            shared_memory_per_block=info.arch.static_shared_memory,
            shared_memory_per_block_optin=info.arch.shared_memory,
            max_threads_per_multi_processor=2048,
        )

    return {
        **dict.fromkeys(_DO_NOTHING, lambda *_, **__: None),
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: properties().major >= 8,
        "is_current_stream_capturing": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "current_stream": lambda *_, **__: SimpleNamespace(cuda_stream=0, synchronize=lambda: None),
        "get_device_properties": properties,
        "get_device_name": lambda *_, **__: properties().name,
        "get_device_capability": lambda *_, **__: (properties().major, properties().minor),
        "mem_get_info": lambda *_, **__: (properties().total_memory,) * 2,
    }


def _for_users(real: Callable[..., Any], mocked: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_truthful = caller.partition(".")[0] in _TRUTHFUL and caller != torch.autocast.__module__
        return (real if is_truthful else mocked)(*args, **kwargs)

    return either


def _on_the_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop("pin_memory", None)
        if "device" in kwargs:  # a number is a card's index here
            kwargs["device"] = "cpu" if isinstance(kwargs["device"], int) else _cpu_for_cuda(kwargs["device"])
        return function(*map(_cpu_for_cuda, args), **kwargs)

    return call


def _cpu_for_cuda(value: Any) -> Any:
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__base__)


class _Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: object = "cpu") -> Any:
        return torch._C.Generator()
