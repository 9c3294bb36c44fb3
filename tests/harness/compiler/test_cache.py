import os
import subprocess
import sys

import pytest

from gpukernel import CompileError
from gpukernel.compiler import archive
from gpukernel.compiler.building import build
from gpukernel.compiler.cache import Cache
from gpukernel.compiler.nvidia import nvrtc
from gpukernel.compiler.records import Request
from gpukernel.core import arch, journal, settings

pytestmark = pytest.mark.skipif(not nvrtc.identity(), reason="NVRTC is not installed")

KERNEL = '#include "value.cuh"\n__global__ void store(int* out) { *out = VALUE; }\n'


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "project"
    (folder / "detail").mkdir(parents=True)
    (folder / "value.cuh").write_text('#include "detail/inner.cuh"\n')
    (folder / "detail" / "inner.cuh").write_text("#ifndef VALUE\n#define VALUE 1001\n#endif\n")
    (folder / "store.cu").write_text(KERNEL)
    return folder / "store.cu"


def built(source, target="sm_80", **options):
    return build(Request.of("kernel", source, "store", **options), arch.resolve(target))


def test_a_second_build_is_the_first_from_disk(source, origins):
    assert built(source) == built(source)
    assert origins == ["compiler", "cache"]


def test_an_edit_to_a_nested_header_is_seen_at_once(source, origins):
    assert "1001" in built(source).assembly
    inner = source.parent / "detail" / "inner.cuh"
    before = inner.stat()
    inner.write_text(inner.read_text().replace("1001", "2002"))
    os.utime(inner, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "2002" in built(source).assembly


def test_a_new_header_that_shadows_the_old_one_is_seen(tmp_path, source, origins):
    early = tmp_path / "early"
    early.mkdir()
    options = {"include_dirs": [early, source.parent]}
    assert "1001" in built(KERNEL, **options).assembly
    (early / "value.cuh").write_text("#define VALUE 3003\n")
    assert "3003" in built(KERNEL, **options).assembly


def test_a_header_named_by_a_macro_is_followed(source, origins):
    source.write_text(KERNEL.replace('"value.cuh"', "CHOSEN"))
    options = {"defines": {"CHOSEN": '"detail/inner.cuh"'}}
    built(source, **options)
    (source.parent / "detail" / "inner.cuh").write_text("#define VALUE 4004\n")
    assert "4004" in built(source, **options).assembly


@pytest.mark.parametrize(
    "change",
    [
        {"target": "sm_90"},
        {"defines": {"VALUE": 7}},
        {"flags": ["-DVALUE=7"]},
        {"prelude": "#define VALUE 7"},
    ],
)
def test_each_input_is_part_of_the_key(source, origins, change):
    assert built(source).image != built(source, **change).image
    assert origins == ["compiler", "compiler"]


def test_another_compiler_version_builds_again(source, origins, monkeypatch):
    built(source)
    monkeypatch.setattr(nvrtc, "identity", lambda: "a later release")
    built(source)
    assert origins == ["compiler", "compiler"]


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-1], lambda content: content[:-99] + b"?" + content[-98:]],
    ids=["emptied", "cut", "changed"],
)
def test_a_damaged_entry_is_rebuilt(source, origins, damage):
    whole = built(source)
    (entry,) = Cache().folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert built(source) == built(source) == whole
    assert origins == ["compiler", "compiler", "cache"]


def test_the_cap_drops_the_least_recently_used(source, origins):
    binary = built(source)
    size = Cache().size()
    with settings.override(cache_bytes=int(3.5 * size)):
        cache = Cache()
        for age, key in enumerate(["older", "old"]):
            cache.put(key, binary)
            os.utime(cache.folder / key, (age, age))
        assert cache.get("older")
        cache.put("new", binary)
        assert cache.size() == 3 * size
        assert cache.get("older")
        assert cache.get("old") is None


def test_a_cache_that_cannot_be_written_only_warns(source, tmp_path):
    (tmp_path / "file").touch()
    with (
        settings.override(cache_dir=tmp_path / "file"),
        pytest.warns(UserWarning, match="GPUKERNEL_CACHE_DIR"),
    ):
        assert "1001" in built(source).assembly


def test_processes_that_want_one_kernel_compile_it_once(source, tmp_path):
    script = f"""
from pathlib import Path
from gpukernel.core import journal
from gpukernel.device import open_compile_only
with journal.listening(lambda entry: print(getattr(entry, "origin", ""))):
    assert "1001" in open_compile_only("sm_80").kernel(Path({str(source)!r}), "store").assembly
"""
    environment = {**os.environ, "GPUKERNEL_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", script]
    children = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(4)
    ]
    outputs = [child.communicate()[0].strip() for child in children]
    assert [child.returncode for child in children] == [0] * 4
    assert sorted(outputs) == ["cache", "cache", "cache", "compiler"]


def test_a_mended_header_ends_a_remembered_error(source, origins):
    header = source.with_name("value.cuh")
    header.write_text("#define VALUE unknown\n")
    for _ in range(2):
        with pytest.raises(CompileError, match="unknown"):
            built(source)
    header.write_text("#define VALUE 5005\n")
    assert "5005" in built(source).assembly


def test_an_archive_serves_a_moved_project_but_never_a_changed_one(source, tmp_path, origins):
    entries = []
    with journal.listening(entries.append):
        original = built(source)
        built(source, "sm_90")
    binaries = [(*each[:2], each.encode()) for each in entries if isinstance(each, journal.Archivable)]
    assert archive.write_archive(tmp_path / "kernels.kpack", binaries * 2) == 2
    moved = source.parent.rename(tmp_path / "elsewhere") / source.name
    with settings.override(archive=tmp_path / "kernels.kpack"):
        assert built(moved) == original
        (moved.parent / "detail" / "inner.cuh").write_text("#define VALUE 6006\n")
        assert "6006" in built(moved).assembly
    assert origins[2:] == ["archive", "compiler"]
