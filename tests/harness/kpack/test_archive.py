import hashlib
import json
import os
import pickle
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukernel.kpack import KpackError
from gpukernel.kpack.compression import CompressionInput, Compressor, NoOpCompressor, ZstdCompressor
from gpukernel.kpack.kpack import PackedKernelArchive

from .samples import KERNELS, both_schemes, build, contents, flip, join, split, write


@pytest.fixture(params=["test_noop.kpack", "test_zstd.kpack"])
def sample(request, shared_data):
    expected = json.loads((shared_data / "kpack" / "expected.json").read_text())
    return shared_data / "kpack" / request.param, expected["archives"][request.param]


def test_rocm_samples_read_as_expected(sample):
    path, expected = sample
    archive = PackedKernelArchive.read(path)
    for key in ("group_name", "gfx_arch_family", "gfx_arches", "toc", "compression_scheme"):
        assert getattr(archive, key) == expected["decoded_toc"][key]
    assert not archive.checksums
    for kernel in expected["kernels"]:
        assert (
            hashlib.sha256(archive.get_kernel(kernel["name"], kernel["arch"])).hexdigest() == kernel["sha256"]
        )


def test_rebuilding_a_rocm_sample_without_checksums_is_byte_identical(sample, tmp_path):
    path, expected = sample
    table = expected["decoded_toc"]
    # Frames this simple come out the same in every zstd version.
    compressor = NoOpCompressor() if table["compression_scheme"] == "none" else ZstdCompressor()
    archive = PackedKernelArchive(
        "test", table["gfx_arch_family"], table["gfx_arches"], compressor=compressor, checksums=False
    )
    for kernel in expected["kernels"]:
        runs = b"".join(bytes([value]) * count for value, count in kernel["then_byte_runs"])
        code = kernel["ascii_prefix"].encode() + runs
        archive.add_kernel(archive.prepare_kernel(kernel["name"], kernel["arch"], code))
    archive.finalize_archive()
    archive.write(tmp_path / "again.kpack")
    assert (tmp_path / "again.kpack").read_bytes() == path.read_bytes()


@both_schemes
def test_a_reader_that_knows_only_the_rocm_format_reads_ours(compressor, tmp_path):
    front, table = split(write(tmp_path / "a.kpack", KERNELS, compressor))
    assert front[:64] == struct.pack("<4sIQ48x", b"KPAK", 1, len(front))
    if table["compression_scheme"] == "none":
        codes = [front[blob["offset"] :][: blob["size"]] for blob in table["blobs"]]
    else:
        assert (table["zstd_offset"], table["zstd_size"]) == (64, len(front) - 64)
        codes, position = [], 68
        for _ in range(struct.unpack_from("<I", front, 64)[0]):
            frame = front[position + 4 :][: struct.unpack_from("<I", front, position)[0]]
            assert zstandard.get_frame_parameters(frame).has_checksum
            codes.append(zstandard.ZstdDecompressor().decompress(frame))
            position += 4 + len(frame)
    for ordinal, ((name, arch), code) in enumerate(KERNELS.items()):
        assert table["toc"][name][arch] == {"type": "hsaco", "ordinal": ordinal, "original_size": len(code)}
        assert codes[ordinal] == code


names = st.text(st.characters(codec="utf-8", exclude_characters="\\"), min_size=1, max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | names | st.binary(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=4,
)


@both_schemes
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    kernels=st.dictionaries(
        st.tuples(names, st.sampled_from(["gfx942", "gfx90a:xnack-", "sm_90a"])),
        st.tuples(st.binary(max_size=200), st.dictionaries(names, values, max_size=2)),
        max_size=5,
    ),
    checksums=st.booleans(),
)
def test_round_trip(compressor, tmp_path_factory, kernels, checksums):
    path = tmp_path_factory.getbasetemp() / "round trip" / "a.kpack"
    archive = PackedKernelArchive("g", "f", ["sm_90a", "gfx942"], compressor=compressor, checksums=checksums)
    for (name, arch), (code, metadata) in kernels.items():
        archive.add_kernel(archive.prepare_kernel(name, arch, code, metadata))
    archive.finalize_archive()
    archive.write(path)
    with PackedKernelArchive.read(path) as loaded:
        assert (loaded.gfx_arches, loaded.checksums, loaded.toc) == (
            ["sm_90a", "gfx942"],
            checksums,
            archive.toc,
        )
        assert set(loaded.kernels()) == set(kernels)
        for (name, arch), (code, metadata) in kernels.items():
            assert loaded.get_kernel(name, arch) == archive.get_kernel(name, arch) == code
            assert loaded.toc[name][arch].get("metadata") == (metadata or None)


def test_compressors_on_their_own():
    plain = NoOpCompressor().prepare_kernel(b"abc", "k")
    assert isinstance(plain, CompressionInput) and plain.data == b"abc"
    blobs = [{"offset": 0, "size": 3}, {"offset": 3, "size": 3}]
    assert NoOpCompressor().finalize([("k", plain), ("l", plain)]) == (b"abcabc", {"blobs": blobs})

    packed = ZstdCompressor(compression_level=3).prepare_kernel(b"A" * 10_000, "k")
    assert packed.original_size == 10_000 and len(packed.compressed_frame) < 1000
    payload, layout = ZstdCompressor().finalize([("k", packed)])
    assert payload == struct.pack("<II", 1, len(packed.compressed_frame)) + packed.compressed_frame
    assert layout == {"zstd_offset": 0, "zstd_size": len(payload)}


def test_the_level_is_used_even_when_a_thread_alternates():
    code = b"".join(str(number**2).encode() for number in range(3000))
    fast, best, again = (ZstdCompressor(n).prepare_kernel(code, "k").compressed_frame for n in (1, 19, 1))
    assert len(best) < len(fast) and again == fast


@both_schemes
def test_life_cycle(compressor, tmp_path):
    archive = PackedKernelArchive("blas", "gfx100X", ["gfx1030"], compressor=compressor)
    prepared = pickle.loads(pickle.dumps(archive.prepare_kernel("bin\\hipcc", "gfx1030", b"code")))
    archive.add_kernel(prepared)
    assert archive.toc["bin/hipcc"]["gfx1030"]["ordinal"] == 0
    with pytest.raises(ValueError, match="Kernel already exists"):
        archive.add_kernel(prepared)
    with pytest.raises(RuntimeError, match="not finalized"):
        archive.write(tmp_path / "a.kpack")
    archive.finalize_archive()
    for late in (archive.finalize_archive, lambda: archive.add_kernel(prepared)):
        with pytest.raises(RuntimeError, match="already finalized"):
            late()
    assert archive.get_kernel("bin\\hipcc", "gfx1030") == b"code"
    assert archive.get_kernel("bin/hipcc", "gfx900") is None
    assert archive.get_kernel("other", "gfx1030") is None


def test_names_and_repr():
    assert PackedKernelArchive.compute_pack_filename("torch", "gfx100X") == "torch-gfx100X.kpack"
    assert repr(build()) == "PackedKernelArchive(group=blas, family=gfx9X, binaries=2, kernels=4)"
    assert build().compression_scheme == "none"


class Brotli(Compressor):
    SCHEME_NAME = "brotli"

    def prepare_kernel(self, kernel_data, kernel_id):
        return CompressionInput()


def prepare(*args, **options):
    return build().prepare_kernel(*args, **options)


def holding_itself():
    metadata = {}
    metadata["self"] = metadata
    return metadata


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: PackedKernelArchive("g", "f", [], output_path="a"),
            "Streaming write mode not yet supported",
        ),
        (lambda: PackedKernelArchive("g", "f", "gfx942"), "gfx_arches must be a list"),
        (lambda: PackedKernelArchive("g", "f", [], compressor=Brotli()), "need a Compressor of scheme"),
        (lambda: ZstdCompressor(23), "up to 22"),
        (lambda: prepare("", "gfx942", b""), "name is empty"),
        (lambda: prepare("\udc80", "gfx942", b""), "cannot be stored"),
        (lambda: prepare("k", "gfx942", 5), "must be bytes, not int"),
        (lambda: prepare("k", "gfx942", b"", {"a": {1: 2}}), "key 1 is not text"),
        (lambda: prepare("k", "gfx942", b"", {"a": {1}}), "'k' for 'gfx942': cannot be stored"),
        (lambda: prepare("k", "gfx942", b"", holding_itself()), "nesting depth"),
        (lambda: build({}, ZstdCompressor()).add_kernel(prepare("k", "gfx942", b"")), "another scheme"),
    ],
)
def test_what_could_not_be_read_back_is_refused_at_once(call, message):
    with pytest.raises(KpackError, match=message):
        call()


def test_later_changes_by_the_caller_do_not_reach_the_archive():
    code, metadata = bytearray(b"code"), {"flags": ["-O3"]}
    archive = PackedKernelArchive("g", "f", ["sm_90"])
    archive.add_kernel(archive.prepare_kernel("k", "sm_90", code, metadata))
    code[0] = 0
    metadata["flags"].clear()
    assert archive.get_kernel("k", "sm_90") == b"code"
    assert archive.toc["k"]["sm_90"]["metadata"] == {"flags": ["-O3"]}
    assert archive.toc["k"]["sm_90"]["type"] == "cubin"


@both_schemes
@pytest.mark.parametrize("checksums", [True, False])
def test_writing_twice_and_rewriting_in_place_change_nothing(compressor, checksums, tmp_path):
    archive, path = build(KERNELS, compressor, checksums=checksums), tmp_path / "a.kpack"
    archive.write(path)
    first = path.read_bytes()
    for writer in (archive, loaded := PackedKernelArchive.read(path), loaded):
        writer.write(path)
        assert path.read_bytes() == first
    assert contents(path) == KERNELS


def test_other_tools_additions_are_read_and_survive_adding_checksums(tmp_path):
    front, table = split(path := write(tmp_path / "a.kpack", checksums=False))
    table["signed_by"] = "someone"
    table["toc"]["lib/a.so#0"]["gfx942"]["sha256"] = "theirs"
    del table["compression_scheme"], table["toc"]["lib/a.so#0"]["gfx90a"]["original_size"]
    join(path, front, table)
    archive = PackedKernelArchive.read(path)
    archive.checksums = True
    archive.write(path)
    assert contents(path) == KERNELS and PackedKernelArchive.read(path).checksums
    assert split(path)[1]["signed_by"] == "someone"
    assert split(path)[1]["toc"]["lib/a.so#0"]["gfx942"]["sha256"] == "theirs"


def test_a_failed_rewrite_leaves_the_target_alone(tmp_path):
    flip(damaged := write(tmp_path / "damaged.kpack"), 70)
    target = write(tmp_path / "target.kpack")
    with pytest.raises(KpackError, match=r"damaged\.kpack.*checksum mismatch"):
        PackedKernelArchive.read(damaged).write(target)
    assert contents(target) == KERNELS
    assert sorted(tmp_path.iterdir()) == [damaged, target]


def test_an_open_archive_outlives_the_replacement_of_its_file(tmp_path):
    with PackedKernelArchive.read(write(tmp_path / "a.kpack", checksums=False)) as archive:
        write(tmp_path / "a.kpack", {("other", "gfx942"): bytes(500)})
        assert {key: archive.get_kernel(*key) for key in KERNELS} == KERNELS
    with pytest.raises(KpackError, match="closed"):
        archive.get_kernel("lib/a.so#0", "gfx942")


@pytest.mark.parametrize("checksums", [True, False])
def test_threads_share_a_reader(checksums, tmp_path):
    kernels = {(f"k{index}", "gfx942"): str(index).encode() * index for index in range(400)}
    archive = PackedKernelArchive.read(
        write(tmp_path / "a.kpack", kernels, ZstdCompressor(), checksums=checksums)
    )
    with ThreadPoolExecutor(8) as pool:
        keys = list(kernels)[49::50] + list(kernels)
        assert list(pool.map(lambda key: archive.get_kernel(*key), keys)) == [kernels[key] for key in keys]


@both_schemes
def test_only_the_kernel_asked_for_is_read(compressor, tmp_path, monkeypatch):
    kernels = {(f"k{index}", "gfx942"): os.urandom(10_000) for index in range(20)}
    path, sizes, pread = write(tmp_path / "a.kpack", kernels, compressor), [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    assert PackedKernelArchive.read(path).get_kernel("k19", "gfx942") == kernels["k19", "gfx942"]
    assert 10_000 < sum(sizes) < 13_000 and len(sizes) <= 5


def test_zstandard_waits_for_its_first_use():
    code = "import sys, gpukernel.kpack as k; k.ZstdCompressor(); sys.exit('zstandard' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
