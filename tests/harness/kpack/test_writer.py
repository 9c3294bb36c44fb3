import contextlib
import errno
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpukernel.kpack import KpackError, KpackWriter, NoOpCompressor, PackedKernelArchive, ZstdCompressor

from .samples import KERNELS, both_schemes, contents, write

MIB = 1 << 20


@both_schemes
@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("workers", [1, 3])
def test_the_file_is_the_one_built_in_memory(compressor, checksums, workers, tmp_path):
    kernels = KERNELS | {(f"k{index}", "gfx942"): bytes([index]) * 40_000 * index for index in range(12)}
    path = tmp_path / "new" / "a.kpack"
    with KpackWriter(
        path, "blas", "gfx9X", compressor=compressor, checksums=checksums, workers=workers
    ) as writer:
        for (name, arch), code in kernels.items():
            writer.add(name, arch, code)
        assert not path.exists()
    assert (
        path.read_bytes()
        == write(tmp_path / "b.kpack", kernels, compressor, checksums=checksums).read_bytes()
    )


def test_threads_add_kernels_with_kinds_and_metadata(tmp_path):
    with KpackWriter(tmp_path / "a.kpack", "g", "f") as writer, ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: writer.add(f"k{n}", "sm_90", bytes([n]) * 30_000, {"n": n}, kind="ptx"), range(99)
            )
        )
    archive = PackedKernelArchive.read(tmp_path / "a.kpack")
    assert (archive.compression_scheme, archive.gfx_arches) == ("zstd-per-kernel", ["sm_90"])
    for n in range(99):
        assert archive.get_kernel(f"k{n}", "sm_90") == bytes([n]) * 30_000
        assert archive.toc[f"k{n}"]["sm_90"].items() >= {"type": "ptx", "metadata": {"n": n}}.items()


def test_workers_compress_at_the_same_time(tmp_path):
    meeting = threading.Barrier(3, timeout=30)

    class Meeting(ZstdCompressor):
        def prepare_kernel(self, kernel_data, kernel_id):
            meeting.wait()
            return super().prepare_kernel(kernel_data, kernel_id)

    with KpackWriter(tmp_path / "a.kpack", "g", "f", compressor=Meeting(), workers=3) as writer:
        for name in "abc":
            writer.add(name, "gfx942", bytes(MIB))
    assert len(contents(tmp_path / "a.kpack")) == 3


def test_memory_stays_bounded_when_the_caller_outruns_the_workers(tmp_path):
    noise = os.urandom(MIB)
    tracemalloc.start()
    try:
        with KpackWriter(tmp_path / "a.kpack", "g", "f", workers=1) as writer:
            for index in range(48):
                writer.add(f"k{index}", "gfx942", noise[index:])
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()


def test_a_refused_kernel_leaves_the_writer_usable(tmp_path):
    with KpackWriter(tmp_path / "a.kpack", "g", "f", ["gfx942"]) as writer:
        writer.add("a", "gfx942", b"1")
        with pytest.raises(KpackError, match="Kernel already exists"):
            writer.add("a", "gfx942", b"2")
        with pytest.raises(KpackError, match="declares only"):
            writer.add("a", "gfx90a", b"3")
        writer.add("b", "gfx942", b"4")
    assert contents(tmp_path / "a.kpack") == {("a", "gfx942"): b"1", ("b", "gfx942"): b"4"}
    with pytest.raises(RuntimeError, match="`with` block"):
        writer.add("c", "gfx942", b"5")
    with pytest.raises(RuntimeError, match="one archive"), writer:
        pass


def test_an_interrupted_writer_leaves_the_old_file(tmp_path):
    path = write(tmp_path / "a.kpack")
    with pytest.raises(KeyboardInterrupt), KpackWriter(path, "g", "f") as writer:
        writer.add("a", "gfx942", bytes(MIB))
        raise KeyboardInterrupt
    assert contents(path) == KERNELS and list(tmp_path.iterdir()) == [path]


def test_a_lost_kernel_means_no_archive_even_if_the_caller_carries_on(tmp_path):
    class FailsOnce(NoOpCompressor):
        def prepare_kernel(self, kernel_data, kernel_id):
            if kernel_id == "k0@gfx942":
                raise MemoryError
            return super().prepare_kernel(kernel_data, kernel_id)

    writer = KpackWriter(tmp_path / "a.kpack", "g", "f", compressor=FailsOnce(), workers=1)
    with pytest.raises(KpackError, match="cannot be completed"), writer:
        for index in range(8):
            with contextlib.suppress(MemoryError, KpackError):
                writer.add(f"k{index}", "gfx942", bytes(MIB))
    assert not list(tmp_path.iterdir())


def test_a_disk_error_in_the_background_is_not_lost(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "the disk failed")

    monkeypatch.setattr(os, "fdatasync", fail)
    writer = KpackWriter(tmp_path / "a.kpack", "g", "f", compressor=NoOpCompressor())
    with pytest.raises(OSError, match="the disk failed"), writer:
        writer.add("k", "gfx942", bytes(5 * MIB))
    assert not list(tmp_path.iterdir())
