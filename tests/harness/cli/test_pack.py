import json
from pathlib import Path

import pytest

from gpukernel.cli import main
from gpukernel.kpack import KpackWriter, Manifest, PackedKernelArchive, ZstdCompressor

from ..core.code_objects import code_object
from ..kpack.samples import KERNELS, contents, flip, write


@pytest.fixture
def pack(tmp_path, monkeypatch, capsys):
    """Run the command beside `a.kpack`, check its exit status and return all that it printed."""
    monkeypatch.chdir(tmp_path)
    write(Path("a.kpack"))

    def run(*words, status=0):
        actual = main(["pack", *words])
        output = "".join(capsys.readouterr())
        assert actual == status, output
        return output

    return run


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_extract_then_create_keeps_every_kernel(pack):
    kernels = KERNELS | {(".libs/b.so", "gfx90a:xnack-"): b"b"}
    write(Path("a.kpack"), kernels)
    assert "5 kernels" in pack("extract", "a.kpack", "out")
    Path("out/.DS_Store").write_bytes(b"litter")
    for _ in range(2):  # the second run must not pack the first one's archive
        pack("create", "out/my-blas-gfx9X.kpack", "out")
    assert contents("out/my-blas-gfx9X.kpack") == kernels
    archive = PackedKernelArchive.read("out/my-blas-gfx9X.kpack")
    assert (archive.group_name, archive.gfx_arch_family, archive.checksums) == ("my-blas", "gfx9X", True)


def test_create_reads_targets_from_the_code(pack):
    Path("x.hsaco").write_bytes(code_object("gfx90a:xnack+"))
    Path("x.cubin").write_bytes(code_object("sm_90a"))
    pack(
        "create",
        "b.kpack",
        "gemm=x.hsaco",
        "gemm=x.cubin",
        "x.cubin",
        "--compression",
        "none",
        "--no-checksums",
    )
    archive = PackedKernelArchive.read("b.kpack")
    assert archive.kernels() == [("gemm", "gfx90a:xnack+"), ("gemm", "sm_90a"), ("x.cubin", "sm_90a")]
    assert (archive.compression_scheme, archive.checksums) == ("none", False)
    assert "without checksums" in pack("verify", "b.kpack", "--targets")


def test_create_refuses_bad_input_and_loses_nothing(pack):
    Path("notes.txt").write_text("no code")
    Path("empty").mkdir()
    assert "give --arch" in pack("create", "a.kpack", "notes.txt", status=2)
    assert "no files" in pack("create", "a.kpack", "empty", status=2)
    assert "absent" in pack("create", "a.kpack", "absent", status=2)
    assert "already exists" in pack("create", "a.kpack", "notes.txt", "notes.txt", "--arch=sm_90", status=2)
    assert "not an archive" in pack("create", "notes.txt", "a.kpack", "--arch=sm_90", status=2)
    Path("empty/loop").symlink_to(".")
    assert "link to a folder that holds it" in pack("create", "a.kpack", "empty", status=2)
    assert contents("a.kpack") == KERNELS and Path("notes.txt").read_text() == "no code"


def test_list(pack):
    lines = pack("list", "a.kpack", "--arch", "gfx94*").splitlines()
    assert ["gfx_arches:", "gfx942", "gfx90a"] in [line.split() for line in lines]
    assert [line.split() for line in lines[-2:]] == [
        ["gfx942", "hsaco", "65", "lib/a.so#0"],
        ["gfx942", "hsaco", "0", "lib/a.so#1"],
    ]
    Manifest.for_archives("blas", "lib", ["a.kpack"], folder=".").write("a.kpm")
    assert pack("list", "a.kpm").splitlines()[-1].split()[:2] == ["gfx90a", "2"]
    assert json.loads(pack("list", "a.kpm", "--json"))["kpack_files"]["gfx942"]["file"] == "a.kpack"
    assert pack("verify", "a.kpm") == "a.kpm: ok\n"


def test_list_keeps_strange_names_and_metadata_harmless(pack):
    with KpackWriter("b.kpack", "g", "f") as writer:
        writer.add("\x1b[2Jk\n", "sm_90", b"", {"id": b"\xff", "time": float("nan")})
    assert pack("list", "b.kpack").endswith("\\x1b[2Jk\\n\n")
    assert json.loads(pack("list", "b.kpack", "--json"))["kernels"][0]["metadata"] == {
        "id": "ff",
        "time": "nan",
    }
    assert pack("diff", "b.kpack", "b.kpack") == ""


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("../../escaped", "gfx942"),
        ("{tmp}/escaped", "gfx942"),
        ("escaped", ".."),
        ("escaped", "{tmp}"),
        ("a\\..\\..\\..\\escaped", "gfx942"),
        ("nul\0", "gfx942"),
        (".", "gfx942"),
        ("x" * 300, "gfx942"),
        ("good/inside", "gfx942"),
    ],
)
def test_a_bad_name_stops_extraction_before_it_starts(pack, tmp_path, name, arch):
    write(
        Path("a.kpack"),
        {("good", "gfx942"): b"", (name.format(tmp=tmp_path), arch.format(tmp=tmp_path)): b""},
    )
    pack("extract", "a.kpack", "out", "--force", status=2)
    assert files_under(".") == ["a.kpack"]
    pack("extract", "a.kpack", "out", "--name", "good")
    assert files_under(".") == ["a.kpack", "out/gfx942/good"]


@pytest.mark.parametrize(
    ("link", "to"), [("out/gfx942", "elsewhere"), ("out/gfx942/lib/a.so#0", "elsewhere/file")]
)
def test_extraction_follows_no_link(pack, tmp_path, link, to):
    Path("elsewhere").mkdir()
    Path(link).parent.mkdir(parents=True)
    Path(link).symlink_to(tmp_path / to)
    assert "symbolic link" in pack("extract", "a.kpack", "out", "--force", status=2)
    assert not files_under("elsewhere")


def test_extraction_replaces_files_only_when_forced(pack):
    pack("extract", "a.kpack", "out")
    (edited := Path("out/gfx942/lib/a.so#1")).write_bytes(b"edited")
    assert "--force" in pack("extract", "a.kpack", "out", status=2)
    assert edited.read_bytes() == b"edited"
    pack("extract", "a.kpack", "out", "--force")
    assert edited.read_bytes() == b""
    assert "fits the selection" in pack("extract", "a.kpack", "out", "--name", "typo", status=2)


def test_verify(pack):
    assert pack("verify", "a.kpack", "--complete", "--require-checksums") == "a.kpack: ok\n"
    assert "no code object" in pack("verify", "a.kpack", "--targets", status=1)
    pack("verify", "absent.kpack", status=2)
    for position, place in ((0, "header"), (70, "'lib/a.so#0' for 'gfx942'"), (-40, "table of contents")):
        flip(write(Path("b.kpack")), position)
        bad, good = pack("verify", "b.kpack", "a.kpack", status=1).splitlines()
        assert place in bad and good == "a.kpack: ok"


def test_diff(pack):
    write(Path("same.kpack"), KERNELS, ZstdCompressor(), checksums=False)
    assert pack("diff", "a.kpack", "same.kpack") == ""
    with KpackWriter("b.kpack", "blas", "other") as writer:
        writer.add("lib/a.so#0", "gfx942", b"changed")
        writer.add("lib/a.so#0", "gfx90a", bytes(range(40)), {"flags": "-O3"})
        writer.add("lib/a.so#1", "gfx942", b"")
        writer.add("new", "gfx942", b"")
    assert pack("diff", "a.kpack", "b.kpack", status=1).splitlines() == [
        "~ gfx_arch_family: 'gfx9X' -> 'other'",
        "~ gfx90a lib/a.so#0: metadata None -> {'flags': '-O3'}",
        "~ gfx942 lib/a.so#0: code differs (65 -> 7 bytes)",
        "- gfx90a lib/a.so#1",
        "+ gfx942 new",
    ]
