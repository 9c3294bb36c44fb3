"""Finds CUDA's compiler, headers and libraries, in a toolkit or in NVIDIA's wheels."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

GET_NVRTC = "install pytest-gpukernel[cuda]"
GET_NVCC = "install pytest-gpukernel[nvcc] and g++, or a CUDA toolkit (set CUDA_HOME)"
_DEFAULT_TOOLKIT = Path("/usr/local/cuda")


def nvcc() -> Path | None:
    """The nvcc of $CUDA_HOME, else of the wheels (which match NVRTC), else of the system."""
    programs = [root / "bin" / "nvcc" for root in (*_chosen_toolkits(), *_wheel_roots())]
    programs += [Path(found) for found in [shutil.which("nvcc")] if found]
    programs.append(_DEFAULT_TOOLKIT / "bin" / "nvcc")
    return next((program for program in programs if os.access(program, os.X_OK)), None)


def host_compiler() -> Path | None:
    """The C++ compiler that nvcc will call."""
    found = shutil.which(os.environ.get("NVCC_CCBIN") or "g++") or shutil.which("g++")
    return Path(found) if found else None


def include_dirs() -> list[Path]:
    """Header folders for NVRTC, with whose bindings cuda.pathfinder comes."""
    from cuda.pathfinder import find_nvidia_header_directory

    found = map(find_nvidia_header_directory, ("cudart", "nvcc", "cccl"))
    return [Path(folder) for folder in dict.fromkeys(found) if folder]


def library_dirs() -> list[Path]:
    """Where the runtime and libraries such as cuBLAS may be, those of the nvcc in use first."""
    own = [Path(each).resolve().parents[1] for each in (nvcc(), shutil.which("nvcc")) if each]
    roots = [*own[:1], *_wheel_roots(), *_chosen_toolkits(), *own, _DEFAULT_TOOLKIT]
    folders = (root / name for root in roots for name in ("lib64", "lib"))
    return list(dict.fromkeys(folder for folder in folders if any(folder.glob("libcu*"))))


def _chosen_toolkits() -> list[Path]:
    return [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]


def _wheel_roots() -> list[Path]:
    return [root for entry in sys.path if (root := Path(entry, "nvidia", "cu13")).is_dir()]
