"""On a card, a launcher that needs more than the stand-in has is built by torch itself."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from gpukernel.compiler import flags
from gpukernel.compiler.entry import define_lines, entry_header, expressions, include_line, overload_line
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import VOID, Binary, Request
from gpukernel.core import journal, settings
from gpukernel.core.errors import CompileError
from gpukernel.device.array import Array
from gpukernel.device.kernel import Function

if TYPE_CHECKING:
    from gpukernel.device.device import Device

# The source's own module gets another name than the one that torch loads.
_WRAPPER = """
#pragma push_macro("TORCH_EXTENSION_NAME")
#undef TORCH_EXTENSION_NAME
#define TORCH_EXTENSION_NAME {module}_own
{source}
#pragma pop_macro("TORCH_EXTENSION_NAME")
#include <torch/extension.h>
{overload}PYBIND11_MODULE(TORCH_EXTENSION_NAME, gk_module) {{ gk_module.def("entry", &{name}); }}
"""


def is_possible(device: Device) -> bool:
    if device.info.mode != "hardware" or not importlib.util.find_spec("torch"):
        return False
    return bool(importlib.import_module("torch").cuda.is_available())


class TorchFunction(Function):
    def __init__(self, device: Device, request: Request) -> None:
        from torch.utils import cpp_extension

        self.device, self.name, self._internal = device, request.name, False
        self.binary = Binary("host", b"", request.name, (), VOID)
        identity = f"{fingerprint(request).entry} {request.path} {device.arch}"
        module = f"gpukernel_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        own = include_line(request.path) if request.path else request.text
        source = _WRAPPER.format(
            module=module,
            name=expressions(request)[0],
            source=define_lines(request) + request.prelude + "\n" + own,
            overload=(line := overload_line(request)) and entry_header() + line,
        )
        folder = settings.current().cache_dir / "torch" / module
        folder.mkdir(parents=True, exist_ok=True)
        if not (unit := folder / "unit.cu").exists():
            unit.write_text(source)
        target = device.info.arch.target
        options = [each for each in request.options if not flags.LINK_FLAG.fullmatch(each)]
        options += [f"-gencode=arch={target.replace('sm', 'compute')},code={target}"] * target.startswith(
            "sm_"
        )
        journal.record(journal.Compiling(request.name, device.arch))
        try:
            self._entry = cpp_extension.load(
                module,
                [str(unit), *map(str, request.linked)],
                extra_cuda_cflags=options,
                extra_ldflags=[*filter(flags.LINK_FLAG.fullmatch, request.options)],
                extra_include_paths=[*map(str, request.include_dirs)],
                build_directory=str(folder),
            ).entry
        except (RuntimeError, ImportError, OSError) as error:
            raise CompileError(f"torch could not build {request.subject}:\n{error}", log=str(error)) from None
        finally:
            journal.record(journal.Built(request.name, device.arch, "compiler"))

    def __call__(self, *args: object) -> Any:
        __tracebackhide__ = True
        self._announce()
        return Array.__torch_function__(self._entry, (), args)
