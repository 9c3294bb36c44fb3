import random

import pytest

from gpukernel.shapes import SafeExprEval
from gpukernel.shapes.expressions import _parse_shape_expr, _split_dims

EVALUATOR = SafeExprEval({"tokens": 128, "D": 5120, "tp": 4})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("D // tp", 1280),
        ("tokens * 2", 256),
        ("max(1, tokens // 256)", 1),
        ("min(D, tokens, 300)", 128),
        ("abs(-10)", 10),
        ("align(tokens, 8)", 128),
        ("cdiv(D, 3)", 1707),
        (" D / tp\n", 1280),
        ("2 ** 62", 2**62),
        ("1 if tp in (1, 2) else 2", 2),
        ("tp not in [1, 2]", True),
        ("1 < tp <= 3", False),
        ("tp == 4 or 1 // 0", True),
        ("tp != 4 and 1 // 0", False),
    ],
)
def test_values(text, value):
    result = EVALUATOR.eval(text)
    assert (result, type(result)) == (value, type(value))


def test_align_rounds_up():
    assert [SafeExprEval({"x": x}).eval("align(x, 8)") for x in (1, 7, 8, 9)] == [8, 8, 8, 16]


def test_constraint():
    assert SafeExprEval({"tokens": 127}).eval("tokens % 8 != 0") is True
    assert SafeExprEval({"tokens": 128}).eval("tokens % 8 != 0") is False


def test_agrees_with_python_on_random_expressions():
    rng = random.Random(0)

    def expression(depth):
        if depth == 0:
            return rng.choice(["tp", "tokens", "3", "-7", "1"])
        left, right = expression(depth - 1), expression(rng.randrange(depth))
        if rng.random() < 0.2:
            return f"{rng.choice(['min', 'max'])}({left}, {right})"
        if rng.random() < 0.3:
            return f"({left} {rng.choice(['//', '%'])} {expression(0)})"
        return f"({left} {rng.choice(['+', '-', '*', '<', '>=', 'and', 'or'])} {right})"

    for text in (expression(3) for _ in range(300)):
        assert EVALUATOR.eval(text) == eval(text, dict(EVALUATOR.vars)), text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("().__class__", "only integers"),
        ("(lambda: 1)()", "only integers"),
        ("[x for x in (1, 2)]", "only integers"),
        ("'a' * 3", "only integers"),
        ("(tp := 5)", "only integers"),
        ("1.5", "only integers"),
        ("1 << 999999", "only integers"),
        ("max(1, 2, key=abs)", "only integers"),
        ("pow(2, 3)", "unknown function 'pow'"),
        ("max(1)", "takes 2 or more"),
        ("align(1, 0)", "at least 1"),
        ("width", "unknown name 'width'"),
        ("9**9**9", "too large"),
        ("2**62 * 2", "too large"),
        ("9" * 30, "too large"),
        ("2 ** -1", "negative power"),
        ("D / 3", "not an integer"),
        ("D % 0", "division by zero"),
        ("tp in D", "needs a list"),
        ("1 < tp in (4,)", "cannot be chained"),
        ("", "not an expression"),
        ("D +", "not an expression"),
        ("1+" * 600 + "1", "longer than"),
        ("-" * 999 + "1", "nested more than"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        EVALUATOR.eval(text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("128, 512", ["128", "512"]),
        ("max(1, D//tp), 16", ["max(1, D//tp)", "16"]),
        ("(batch, heads), 128", ["(batch, heads)", "128"]),
    ],
)
def test_split_dims(text, parts):
    assert _split_dims(text) == parts


def test_shape_expressions():
    assert _parse_shape_expr("(tokens, D//tp)", EVALUATOR) == (128, 1280)
    assert _parse_shape_expr("(1,)", EVALUATOR) == (1,)
    assert _parse_shape_expr("()", EVALUATOR) == ()
    odd = SafeExprEval({"tokens": 127, "D": 7168})
    assert _parse_shape_expr("(tokens, D)", odd) == (127, 7168)
    assert _parse_shape_expr("(4,)", odd) == (4,)
    assert _parse_shape_expr("(align(tokens, 8), D)", odd) == (128, 7168)


def test_only_the_outer_brackets_belong_to_the_shape():
    evaluator = SafeExprEval({"t": 3, "D": 7})
    assert _parse_shape_expr("(t, max(1, D))", evaluator) == (3, 7)
    assert _parse_shape_expr("((t+1)*2, D)", evaluator) == (8, 7)
    assert _parse_shape_expr("(t+1)*(D+1)", evaluator) == (32,)


@pytest.mark.parametrize("text", ["(D/2,)", "(D-9,)", "(D>2,)", "(D,,1)", "((D, D), 1)"])
def test_a_dimension_is_a_integer_and_not_negative(text):
    with pytest.raises(ValueError):
        _parse_shape_expr(text, SafeExprEval({"D": 7}))
