"""Time the streaming writer against one thread that only compresses, and the first read of a kernel.

    python benchmarks/kpack.py [--kernels 2000] [--scale 10] [--runs 3]

Kernels are 100,000-byte slices of machine code, taken from g++'s compiler proper, which the measuring
process holds in memory (about 21 MiB). Each figure comes from a fresh process. The archives go to the
temporary folder, and the large one takes about 1 GB.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KERNEL_BYTES = 100_000


def machine_code(folder: Path) -> None:
    from gpukernel.core.elf import sections

    program = Path(subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip())
    (folder / "code").write_bytes(sections(program.read_bytes())[".text"])


def kernels(folder: Path, count: int) -> Iterator[bytes]:
    code = (folder / "code").read_bytes()
    starts = (index * 104_729 % (len(code) - KERNEL_BYTES) for index in range(count))
    return (code[start : start + KERNEL_BYTES] for start in starts)


def peak_mib() -> float:
    """`getrusage` would count the parent's peak too."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def compress(folder: Path, count: int) -> dict[str, float]:
    import zstandard

    compressor = zstandard.ZstdCompressor(level=3)
    workload = kernels(folder, count)
    start, cpu = time.perf_counter(), time.process_time()
    for kernel in workload:
        compressor.compress(kernel)
    return {"one thread, s": time.perf_counter() - start, "one thread, CPU s": time.process_time() - cpu}


def compress_on_all_cores(folder: Path, count: int) -> dict[str, float]:
    """The most that this machine gives right now, with nothing checksummed or written."""
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        shares = list(pool.map(compress, [folder] * cores, [count // cores] * cores))
    return {"bare threads, s": max(share["one thread, s"] for share in shares)}


def write(folder: Path, count: int, *, checksums: bool = True) -> dict[str, float]:
    import zstandard  # noqa: F401 - imported before the clock starts, as for the peer

    from gpukernel.kpack import KpackWriter

    path = folder / "bench.kpack"
    path.unlink(missing_ok=True)
    workload = kernels(folder, count)
    start, cpu = time.perf_counter(), time.process_time()
    with KpackWriter(path, "bench", "gfx94X", checksums=checksums) as writer:
        for index, kernel in enumerate(workload):
            writer.add(f"lib/libbench.so#{index}", "gfx942", kernel)
    return {
        "write, s": time.perf_counter() - start,
        "write, CPU s": time.process_time() - cpu,
        "write, peak MiB": peak_mib(),
        "file, MB": path.stat().st_size / 1e6,
    }


def read(folder: Path, count: int) -> dict[str, float]:
    from gpukernel.kpack import PackedKernelArchive

    imported, start = peak_mib(), time.perf_counter()
    archive = PackedKernelArchive.read(folder / "bench.kpack")
    opened = time.perf_counter()
    code = archive.get_kernel(f"lib/libbench.so#{count - 1}", "gfx942")
    done = time.perf_counter()
    if len(code) != KERNEL_BYTES:
        raise RuntimeError("the last kernel did not come back")
    return {
        "open, ms": (opened - start) * 1e3,
        "first get, ms": (done - opened) * 1e3,
        "open and get, MiB added": peak_mib() - imported,
    }


STEPS = {"compress": compress, "ceiling": compress_on_all_cores, "write": write, "read": read}


def in_new_process(step: str, folder: Path, count: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--step", step, "--folder", str(folder), "--kernels", str(count)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(folder: Path, count: int, runs: int) -> dict[str, float]:
    results = []
    for _ in range(runs):
        result = {key: value for step in STEPS for key, value in in_new_process(step, folder, count).items()}
        result["writer over one thread"] = result["one thread, s"] / result["write, s"]
        result["bare threads over one thread"] = result["one thread, s"] / result["bare threads, s"]
        results.append(result)
    medians = {key: statistics.median(result[key] for result in results) for key in results[0]}
    write(folder, count, checksums=False)
    return {**medians, "first get, ROCm's layout, ms": in_new_process("read", folder, count)["first get, ms"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kernels", type=int, default=2000)
    parser.add_argument("--scale", type=int, default=10, help="also run at this multiple; 1 for none")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        print(json.dumps(STEPS[args.step](args.folder, args.kernels)))
        return
    with tempfile.TemporaryDirectory() as folder:
        machine_code(Path(folder))
        counts = dict.fromkeys((args.kernels, args.kernels * args.scale))
        columns = [measure(Path(folder), count, args.runs) for count in counts]
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, median of {args.runs}")
    print(f"{'kernels':30}" + "".join(f"{count:10}" for count in counts))
    for key in columns[0]:
        print(f"{key:30}" + "".join(f"{column[key]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
