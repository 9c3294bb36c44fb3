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
    """Header folders for NVRTC: of one whole installation if there is one, as versions do not mix."""
    folders = [root / "include" for root in _roots() if (root / "include" / "cuda_fp16.h").is_file()]
    chosen = next(([folder] for folder in folders if (folder / "crt").is_dir()), folders)
    return [each for folder in chosen for each in (folder, folder / "cccl") if each.is_dir()]


def library_dirs() -> list[Path]:
    """Where the runtime and libraries such as cuBLAS may be, those of the nvcc in use first."""
    program = nvcc()
    roots = [program.resolve().parents[1], *_roots()] if program else _roots()
    folders = (root / name for root in roots for name in ("lib64", "lib"))
    return list(dict.fromkeys(folder for folder in folders if any(folder.glob("libcu*"))))


def _roots() -> list[Path]:
    program = shutil.which("nvcc")
    on_path = [Path(program).resolve().parents[1]] if program else []
    return list(dict.fromkeys([*_wheel_roots(), *_chosen_toolkits(), *on_path, _DEFAULT_TOOLKIT]))


def _chosen_toolkits() -> list[Path]:
    return [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]


def _wheel_roots() -> list[Path]:
    return [root for entry in sys.path if (root := Path(entry, "nvidia", "cu13")).is_dir()]
