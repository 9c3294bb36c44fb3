"""Small archives, and the means to take one apart without the code under test."""

import hashlib
import struct

import msgpack
import pytest

from gpukernel.kpack import NoOpCompressor, PackedKernelArchive, ZstdCompressor

KERNELS = {
    ("lib/a.so#0", "gfx942"): b"first kernel " * 5,
    ("lib/a.so#0", "gfx90a"): bytes(range(40)),
    ("lib/a.so#1", "gfx942"): b"",
    ("lib/a.so#1", "gfx90a"): bytes(range(40, 80)),
}

both_schemes = pytest.mark.parametrize(
    "compressor", [NoOpCompressor(), ZstdCompressor()], ids=["none", "zstd"]
)


def build(kernels=KERNELS, compressor=None, *, arches=None, **options):
    if arches is None:
        arches = list(dict.fromkeys(arch for _, arch in kernels))
    archive = PackedKernelArchive("blas", "gfx9X", arches, compressor=compressor, **options)
    for (name, arch), code in kernels.items():
        archive.add_kernel(archive.prepare_kernel(name, arch, code))
    archive.finalize_archive()
    return archive


def write(path, *args, **options):
    build(*args, **options).write(path)
    return path


def contents(path):
    with PackedKernelArchive.read(path) as archive:
        return {key: archive.get_kernel(*key) for key in archive.kernels()}


def split(path):
    """The bytes before the table, and the table as ROCm's Python reader decodes it."""
    raw = path.read_bytes()
    (offset,) = struct.unpack_from("<Q", raw, 8)
    return raw[:offset], msgpack.unpackb(raw[offset:], raw=False)


def join(path, front, table):
    """Write an edited table back, under a valid checksum if it had one."""
    packed = msgpack.packb(table)
    if isinstance(table, dict) and "gpukernel_toc_sha256" in table:
        packed = packed[:-32] + hashlib.sha256(front[:64] + packed[:-32]).digest()
    path.write_bytes(front + packed)


def flip(path, position):
    raw = bytearray(path.read_bytes())
    raw[position] ^= 1
    path.write_bytes(raw)
