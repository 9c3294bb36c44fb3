import pytest

from gpukernel.shapes import build_shape_text, parse_shape_text
from gpukernel.shapes.shape_text import align_shape_slot_count, build_shape_cell

PAIR = [(136, 7168), (7168, 3584)]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("136,7168;7168,3584", PAIR),
        ('"136,7168;7168,3584"', PAIR),
        (" \u201c136, 7168 ; 7168,3584\u201d", PAIR),
        ("(128, 5120)", [(128, 5120)]),
        ("128,5120;;", [(128, 5120), ()]),
        ("(4,);N/A;2", [(4,), (), (2,)]),
        *[(text, []) for text in ("", "N/A", '"N/A"', "NA", "NULL", "NONE", "UNDEFINED")],
    ],
)
def test_parse(text, shapes):
    assert parse_shape_text(text) == shapes


@pytest.mark.parametrize("text", ["-1,4", "1,,2", "1_0", "1.28E+11", "4x4", "1 2", "9" * 19, "\u0663"])
def test_parse_refuses(text):
    with pytest.raises(ValueError, match="is not a dimension"):
        parse_shape_text(text)


def test_build():
    assert build_shape_text(PAIR) == "136,7168;7168,3584"
    assert parse_shape_text(build_shape_text(PAIR)) == PAIR
    assert build_shape_text([(1,), (), (2,), ()]) == "1;;2;"
    assert build_shape_cell(PAIR[:1]) == '"136,7168"'
    assert build_shape_cell(PAIR) == '"136,7168;7168,3584"'


@pytest.mark.parametrize("shape", [(-1,), (1.0,), (True,), ("=A1",)])
def test_build_refuses_what_could_not_be_read_back(shape):
    assert build_shape_text([(1,)]) == "1"
    with pytest.raises(ValueError, match="is not a shape"):
        build_shape_text([shape])


def test_slots_are_padded_and_never_cut():
    assert align_shape_slot_count([(), ()], [(1,), (2,), (3,)]) == [(1,), (2,), (3,)]
    assert align_shape_slot_count([(), (), ()], [(1,)]) == [(1,), (), ()]
