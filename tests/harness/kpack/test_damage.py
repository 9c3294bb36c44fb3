import contextlib
import os
import struct
import tracemalloc

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukernel.kpack import KpackError, PackedKernelArchive, ZstdCompressor

from .samples import KERNELS, both_schemes, contents, flip, join, split, write


def single_bit_flips(path):
    """Change the file in place, one bit at a time."""
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(file.read()):
            for bit in range(8):
                os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), position)
                yield position, bit
            os.pwrite(file.fileno(), bytes([byte]), position)


def is_refused(path):
    """Also holds each kernel that does come back to be the right one."""
    try:
        with PackedKernelArchive.read(path) as archive:
            for key, code in KERNELS.items():
                assert archive.get_kernel(*key) == code
    except KpackError as error:
        assert str(path) in str(error)
        return True
    return False


@both_schemes
def test_every_single_bit_flip_is_noticed(compressor, tmp_path):
    path = write(tmp_path / "a.kpack", KERNELS, compressor)
    assert [place for place in single_bit_flips(path) if not is_refused(path)] == []
    assert not is_refused(path)


@both_schemes
@pytest.mark.parametrize("checksums", [True, False])
def test_every_truncation_and_any_tail_is_noticed(compressor, checksums, tmp_path):
    path = write(tmp_path / "a.kpack", KERNELS, compressor, checksums=checksums)
    whole = path.stat().st_size
    for size in (whole + 1, *reversed(range(whole))):
        os.truncate(path, size)
        assert is_refused(path), size


@both_schemes
def test_without_checksums_a_flip_still_raises_nothing_but_kpack_error(compressor, tmp_path):
    path, refused = write(tmp_path / "a.kpack", KERNELS, compressor, checksums=False), 0
    for _ in single_bit_flips(path):
        try:
            contents(path)
        except KpackError:
            refused += 1
    assert refused > 1000


@both_schemes
def test_a_damaged_kernel_is_named_and_spares_the_others(compressor, tmp_path):
    flip(path := write(tmp_path / "a.kpack", KERNELS, compressor), 80)
    archive = PackedKernelArchive.read(path)
    with pytest.raises(KpackError, match=r"a\.kpack: kernel 'lib/a.so#0' for 'gfx942': .* bytes \d+ to \d+"):
        archive.get_kernel("lib/a.so#0", "gfx942")
    assert archive.get_kernel("lib/a.so#1", "gfx90a") == KERNELS["lib/a.so#1", "gfx90a"]


def test_a_file_cut_short_after_opening(tmp_path):
    archive = PackedKernelArchive.read(path := write(tmp_path / "a.kpack", checksums=False))
    os.truncate(path, 70)
    with pytest.raises(KpackError, match="truncated"):
        archive.get_kernel("lib/a.so#0", "gfx942")


def slots(node):
    """Each container in a decoded table, with each of its keys."""
    for key in list(node if isinstance(node, dict) else range(len(node))):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@both_schemes
@pytest.mark.parametrize("checksums", [True, False])
def test_any_value_anywhere_in_the_table_gives_bytes_or_kpack_error(compressor, checksums, tmp_path):
    original, path = (
        write(tmp_path / "a.kpack", KERNELS, compressor, checksums=checksums),
        tmp_path / "b.kpack",
    )
    strange = st.sampled_from(
        [..., None, True, -1, 2**32, 2**64 - 1, 0.5, "", "none", b"x", [], [[]], {}, {1: 2}]
    )

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.randoms(use_true_random=True), strange | st.integers(0, 300))
    def check(random, value):
        front, table = split(original)
        node, key = random.choice(list(slots(table)))
        if value is ...:
            del node[key]
        else:
            node[key] = value
        join(path, front, table)
        with contextlib.suppress(KpackError):
            found = contents(path)
            assert (
                found.items() <= KERNELS.items()
                if checksums and key != "offset"
                else None not in found.values()
            )

    check()


def first_entry(table):
    return table["toc"]["lib/a.so#0"]["gfx942"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda table: table.update(compression_scheme="lz4"), "Unknown compression scheme: 'lz4'"),
        (lambda table: table.update(format_version=2), "Unsupported format version: 2"),
        (lambda table: table["gpukernel_checksums"].update(version=2), "Unsupported format version: 2"),
        (lambda table: table.pop("gpukernel_toc_sha256"), "announces checksums"),
        (lambda table: table.pop("gpukernel_checksums"), "gpukernel_checksums is missing"),
        (lambda table: table.update(zstd_size=2**32 + 1), "zstd_size must be from 0 to 4,294,967,296"),
        (lambda table: table.update(zstd_size=2**31), "not between the header and the table"),
        (lambda table: first_entry(table).update(ordinal="0"), "'gfx942': ordinal must be an integer"),
        (lambda table: first_entry(table).update(ordinal=4), "holds 4 kernels"),
        (lambda table: first_entry(table).update(ordinal=1), "no entry has ordinal 0"),
        (lambda table: first_entry(table).update(original_size=2**32 + 1), "original_size must be from 0"),
        (lambda table: first_entry(table).update(original_size=2**31), "but its zstd frame 65"),
    ],
)
def test_a_wrong_table_is_explained(edit, message, tmp_path):
    front, table = split(path := write(tmp_path / "a.kpack", KERNELS, ZstdCompressor()))
    edit(table)
    join(path, front, table)
    with pytest.raises(KpackError, match=message):
        contents(path)


def with_one_frame(path, frame, original_size):
    _, table = split(write(path, {("k", "gfx942"): b""}, ZstdCompressor(), checksums=False))
    payload = struct.pack("<II", 1, len(frame)) + frame
    table["zstd_size"], table["toc"]["k"]["gfx942"]["original_size"] = len(payload), original_size
    join(path, struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(payload)) + payload, table)


def test_a_frame_without_its_size_is_read_by_the_tables(tmp_path):
    frame = zstandard.ZstdCompressor(write_content_size=False).compress(b"code")
    with_one_frame(tmp_path / "a.kpack", frame, 4)
    assert contents(tmp_path / "a.kpack") == {("k", "gfx942"): b"code"}
    with_one_frame(tmp_path / "a.kpack", frame, 5)
    with pytest.raises(KpackError, match="unpacks to 4 bytes, not 5"):
        contents(tmp_path / "a.kpack")


def test_the_most_compressible_kernel_is_within_the_limit(tmp_path):
    kernels = {("zeros", "gfx942"): bytes(20 << 20)}
    assert contents(write(tmp_path / "a.kpack", kernels, ZstdCompressor(), checksums=False)) == kernels


def claim_a_huge_frame(path):
    with_one_frame(path, b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", 2**31) + b"\x01\0\0", 2**31)


def claim_huge_lists(path):
    path.write_bytes(struct.pack("<4sIQ48x", b"KPAK", 1, 64) + b"\xdd\0\x0f\xff\xff" * 200)


def claim_a_huge_table(path):
    path.write_bytes(struct.pack("<4sIQ", b"KPAK", 1, 64))
    os.truncate(path, 1 << 30)


def claim_many_frames(path):
    flip(write(path, KERNELS, ZstdCompressor(), checksums=False), 67)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (claim_a_huge_frame, "its size is 2,147,483,648, over the limit"),
        (claim_huge_lists, "ends early"),
        (claim_a_huge_table, "over the limit of 268,435,456"),
        (claim_many_frames, "over the limit of 1,048,576"),
    ],
)
def test_large_claims_are_refused_before_room_is_taken(make, message, tmp_path):
    make(tmp_path / "a.kpack")
    tracemalloc.start()
    try:
        with pytest.raises(KpackError, match=message):
            contents(tmp_path / "a.kpack")
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
