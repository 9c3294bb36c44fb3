"""Finds CUDA's compilers, headers and libraries, in a toolkit or in NVIDIA's wheels, to suit the driver."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from gpukernel.compiler.programs import ask
from gpukernel.core.arch import Arch

GET_NVRTC = "install pytest-gpukernel[cuda]"
GET_NVCC = "install pytest-gpukernel[nvcc] and g++, or a CUDA toolkit (set CUDA_HOME)"
GET_CUDA_12 = "install pytest-gpukernel[cuda12], and for host code a CUDA 12 toolkit (set CUDA_HOME)"
GET_CUBLAS = "install pytest-gpukernel[cublas], or a CUDA toolkit (set CUDA_HOME)"
_DEFAULT_TOOLKIT = Path("/usr/local/cuda")
# The folders under nvidia/ that the wheels of each release fill.
_WHEELS = {13: ("cu13",), 12: ("cuda_nvrtc", "cuda_runtime", "cuda_nvcc", "cuda_cccl", "cublas", "curand")}


class Nvrtc(NamedTuple):
    library: Path
    version: tuple[int, ...]
    include_dirs: tuple[Path, ...]


@functools.cache
def driver_release() -> int:
    """The newest major release of CUDA whose code the driver runs. With no driver, any will do."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return max(_WHEELS)
    return version.value // 1000 or max(_WHEELS)


@functools.cache
def nvrtc(arch: Arch | None = None) -> Nvrtc | None:
    """The first on `sys.path` that suits the driver and `arch`, else the one that cuda.pathfinder finds."""
    suited = (each for each in nvrtc_wheels() if each.version[0] <= _newest_release(arch))
    return next(suited, None) or _installed_nvrtc() or next(iter(nvrtc_wheels()), None)


@functools.cache
def nvrtc_wheels() -> list[Nvrtc]:
    return [found for entry in sys.path for each in _WHEELS if (found := _nvrtc_of_wheels(entry, each))]


def nvcc(arch: Arch | None = None) -> Path | None:
    """That of $CUDA_HOME, else of the wheels, else of the system; but first one that suits, as above."""
    programs = [root / "bin" / "nvcc" for root in (*_chosen_toolkits(), *_wheel_roots(13))]
    programs += [Path(found) for found in [shutil.which("nvcc")] if found]
    programs = [each for each in (*programs, _DEFAULT_TOOLKIT / "bin" / "nvcc") if os.access(each, os.X_OK)]
    if (newest := _newest_release(arch)) < max(_WHEELS):
        programs.sort(key=lambda program: nvcc_version(program)[0] > newest)
    return next(iter(programs), None)


def advice_on_the_driver() -> str:
    """For code that the driver refused; empty unless it may be from too new a compiler."""
    if driver_release() >= max(_WHEELS):
        return ""
    return f"This driver runs only code from CUDA 12: {GET_CUDA_12}; or install driver 580 or newer"


def advice_on_the_target(arch: Arch) -> str:
    """For a compiler that does not know `arch`."""
    if _needs_cuda_12(arch):
        return f"Only CUDA 12 compiles for {arch}: {GET_CUDA_12}"
    return f"This release of CUDA is too old for {arch.target}: upgrade its wheels or its toolkit"


@functools.cache
def nvcc_version(program: Path) -> tuple[int, int]:
    match = re.search(r"release (\d+)\.(\d+)", ask(program, "--version"))
    return (int(match[1]), int(match[2])) if match else (0, 0)


def host_compiler() -> Path | None:
    """The C++ compiler that nvcc will call."""
    found = shutil.which(os.environ.get("NVCC_CCBIN") or "g++") or shutil.which("g++")
    return Path(found) if found else None


def library_dirs(arch: Arch | None = None) -> list[Path]:
    """Where the runtime and libraries such as cuBLAS may be, those of the nvcc in use first."""
    own = [Path(each).resolve().parents[1] for each in (nvcc(arch), shutil.which("nvcc")) if each]
    wheels = _wheel_roots(_newest_release(arch))
    roots = [*own[:1], *wheels, *_chosen_toolkits(), *own, _DEFAULT_TOOLKIT]
    folders = (root / name for root in roots for name in ("lib64", "lib"))
    return list(dict.fromkeys(folder for folder in folders if any(folder.glob("libcu*"))))


def _newest_release(arch: Arch | None) -> int:
    return min(driver_release(), 12 if arch and _needs_cuda_12(arch) else max(_WHEELS))


def _needs_cuda_12(arch: Arch) -> bool:
    return arch.version < (7, 5) or arch.name == "sm_101"


def _nvrtc_of_wheels(entry: str, release: int) -> Nvrtc | None:
    """Unlike cuda.pathfinder, this picks a release, and loads nothing: a cached kernel needs no compiler."""
    pattern = f"nvidia/{_WHEELS[release][0]}/lib/libnvrtc-builtins.so.{release}.*"
    for builtins in Path(entry).absolute().glob(pattern):
        folders = (root / name for root in _wheel_roots(release) for name in ("include", "include/cccl"))
        version = release, int(builtins.suffix[1:])
        return Nvrtc(builtins.with_name(f"libnvrtc.so.{release}"), version, (*filter(Path.is_dir, folders),))
    return None


def _installed_nvrtc() -> Nvrtc | None:
    try:
        from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

        library = Path(load_nvidia_dynamic_lib("nvrtc").abs_path).resolve()
    except (ImportError, RuntimeError, OSError):
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(str(library)).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    folders = dict.fromkeys(map(find_nvidia_header_directory, ("cudart", "nvcc", "cccl")))
    return Nvrtc(library, (major.value, minor.value), tuple(Path(each) for each in folders if each))


def _chosen_toolkits() -> list[Path]:
    return [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]


def _wheel_roots(release: int) -> list[Path]:
    roots = (Path(entry, "nvidia", name) for entry in sys.path for name in _WHEELS.get(release, ()))
    return [root.absolute() for root in roots if root.is_dir()]
