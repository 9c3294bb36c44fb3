"""Integer expressions, turned into functions by walking their parsed tree."""

from __future__ import annotations

import ast
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpukernel.core.gemm import cdiv
from gpukernel.shapes.shape_text import MAX_NUMBER, Shape

MAX_LENGTH = 1000
MAX_DEPTH = 50

Values = tuple[int, ...]
Formula = Callable[[Values], int]


def _bounded(value: int) -> int:
    if -MAX_NUMBER <= value <= MAX_NUMBER:
        return value
    raise ValueError("a number is too large: the limit is 2**63 - 1")


def _exact_quotient(a: int, b: int) -> int:
    if a % b:
        raise ValueError(f"{a} / {b} is not an integer: use // to round down or cdiv() to round up")
    return a // b


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("a negative power is not an integer")
    if abs(base) > 1 and exponent > MAX_NUMBER.bit_length():
        raise ValueError(f"{base} ** {exponent} is too large: the limit is 2**63 - 1")
    return int(base**exponent)


def _align(value: int, multiple: int) -> int:
    if multiple < 1:
        raise ValueError(f"align() needs a multiple of at least 1, not {multiple}")
    return _bounded(cdiv(value, multiple) * multiple)


_ARITHMETIC: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _exact_quotient,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_UNARY: dict[type[ast.AST], Callable[[int], int]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, choices: value in choices,
    ast.NotIn: lambda value, choices: value not in choices,
}
# Each function with its number of arguments; None stands for two or more.
_FUNCTIONS: dict[str, tuple[Callable[..., int], int | None]] = {
    "abs": (abs, 1),
    "align": (_align, 2),
    "cdiv": (cdiv, 2),
    "max": (max, None),
    "min": (min, None),
}


class Compiler:
    """Turns text into a function of the values of `variables`, given in that order."""

    def __init__(self, constants: Mapping[str, int], variables: Sequence[str] = ()) -> None:
        self._constants = constants
        self._positions = {name: position for position, name in enumerate(variables)}

    def expression(self, text: str) -> Formula:
        """A formula. Both this call and the formula report every failure as a `ValueError`."""
        try:
            formula = self._node(_parse(text), depth=0)
        except ValueError as error:
            raise ValueError(f"in {reprlib.repr(text)}: {error}") from None

        def evaluate(values: Values) -> int:
            try:
                return formula(values)
            except ZeroDivisionError:
                raise ValueError(f"in {self._place(text, values)}: division by zero") from None
            except ValueError as error:
                raise ValueError(f"in {self._place(text, values)}: {error}") from None

        return evaluate

    def shape(self, text: str) -> Callable[[Values], Shape]:
        """A function for a shape such as `(tokens, D // tp)`. Variables must be valid dimensions."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the shape {reprlib.repr(text)} is longer than {MAX_LENGTH} characters")
        parts = _split_dims(_without_outer_brackets(text.strip()))
        if len(parts) > 1 and all(part in self._positions for part in parts):
            pick: Callable[[Values], Any] = operator.itemgetter(*(self._positions[part] for part in parts))
            return pick
        dimensions = [self._dimension(part) for part in parts]
        return lambda values: tuple([dimension(values) for dimension in dimensions])

    def _dimension(self, text: str) -> Formula:
        if text in self._positions:
            return operator.itemgetter(self._positions[text])
        formula = self.expression(text)

        def checked(values: Values) -> int:
            size = formula(values)
            if type(size) is not int or size < 0:
                raise ValueError(f"in {self._place(text, values)}: a dimension cannot be {size}")
            return size

        if any(name in text for name in self._positions):
            return checked
        return _constant(checked((0,) * len(self._positions)))

    def _place(self, text: str, values: Values) -> str:
        settings = ", ".join(f"{name}={values[position]}" for name, position in self._positions.items())
        return f"{text!r} with {settings}" if settings else repr(text)

    def _node(self, node: ast.expr, depth: int) -> Formula:
        if depth > MAX_DEPTH:
            raise ValueError(f"the expression is nested more than {MAX_DEPTH} deep")
        match node:
            case ast.Constant(value=int() as number):
                return _constant(number)
            case ast.Name(id=name):
                return self._name(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _arithmetic(_ARITHMETIC[type(op)], *self._nodes([left, right], depth))
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _UNARY:
                return _call(_UNARY[type(op)], self._nodes([operand], depth))
            case ast.BoolOp(op=op, values=operands):
                return _short_circuit(self._nodes(operands, depth), stop_at=isinstance(op, ast.Or))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return _choice(*self._nodes([test, body, orelse], depth))
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                return self._comparison(node, depth)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _call(_function(name, len(arguments)), self._nodes(arguments, depth))
        raise ValueError(
            "only integers, names, + - * / // % **, comparisons, and/or/not, if/else "
            f"and the functions {', '.join(_FUNCTIONS)} are allowed"
        )

    def _nodes(self, children: Sequence[ast.expr], depth: int) -> list[Formula]:
        return [self._node(child, depth + 1) for child in children]

    def _name(self, name: str) -> Formula:
        if name in self._positions:
            return operator.itemgetter(self._positions[name])
        if name not in self._constants:
            known = ", ".join([*self._positions, *self._constants]) or "none"
            raise ValueError(f"unknown name {name!r} (known names: {known})")
        try:
            return _constant(operator.index(self._constants[name]))
        except TypeError:
            raise ValueError(f"{name} is {reprlib.repr(self._constants[name])}, not an integer") from None

    def _comparison(self, node: ast.Compare, depth: int) -> Formula:
        left = self._node(node.left, depth + 1)
        if isinstance(node.ops[0], ast.In | ast.NotIn) and len(node.ops) == 1:
            if not isinstance(listed := node.comparators[0], ast.Tuple | ast.List | ast.Set):
                raise ValueError("`in` needs a list, as in `tp in (1, 2)`")
            choices, test = self._nodes(listed.elts, depth), _COMPARISONS[type(node.ops[0])]
            return lambda values: test(left(values), [choice(values) for choice in choices])
        if any(isinstance(op, ast.In | ast.NotIn) for op in node.ops):
            raise ValueError("`in` cannot be chained with another comparison")
        terms = [left, *self._nodes(node.comparators, depth)]
        links = [_call(_COMPARISONS[type(op)], terms[at : at + 2]) for at, op in enumerate(node.ops)]
        return links[0] if len(links) == 1 else _short_circuit(links, stop_at=False)


class SafeExprEval:
    """Evaluates integer expressions over named values, without running any code.

    It knows `+ - * // % **`, `/` where exact, comparisons, `in`, `and`, `or`, `not`, `if`/`else`,
    and `min`, `max`, `abs`, `cdiv` and `align`. Every failure is a `ValueError`.
    """

    def __init__(self, vars: Mapping[str, int] | None = None) -> None:
        self.vars = dict(vars or {})

    def eval(self, text: str) -> int:
        """The value of `text`; a `bool` for a comparison."""
        return Compiler(self.vars).expression(text)(())


def _parse_shape_expr(text: str, evaluator: SafeExprEval) -> Shape:
    """The shape that text such as `(tokens, D // tp)` gives with the evaluator's values."""
    return Compiler(evaluator.vars).shape(text)(())


def _split_dims(text: str) -> list[str]:
    """Cut at the commas outside brackets. A final comma opens no dimension."""
    parts, start, depth = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            parts.append(text[start:at].strip())
            start = at + 1
    last = text[start:].strip()
    return [*parts, last] if last else parts


def _without_outer_brackets(text: str) -> str:
    if not (text.startswith("(") and text.endswith(")")):
        return text
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:  # as in `(a + b) * (c + d)`
            return text
    return text[1:-1]


def _parse(text: str) -> ast.expr:
    if not isinstance(text, str):
        raise ValueError("an expression must be text")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
    try:
        return ast.parse(" ".join(text.split()), mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"not an expression ({error.msg})") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"the expression is nested more than {MAX_DEPTH} deep") from None


def _function(name: str, count: int) -> Callable[..., int]:
    if name not in _FUNCTIONS:
        raise ValueError(f"unknown function {name!r} (known functions: {', '.join(_FUNCTIONS)})")
    function, wanted = _FUNCTIONS[name]
    if count < 2 if wanted is None else count != wanted:
        raise ValueError(f"{name}() takes {wanted or '2 or more'} argument(s), not {count}")
    return function


def _constant(number: int) -> Formula:
    _bounded(number)
    return lambda _: number


def _arithmetic(apply: Callable[[int, int], int], left: Formula, right: Formula) -> Formula:
    return lambda values: _bounded(apply(left(values), right(values)))


def _call(function: Callable[..., int], arguments: Sequence[Formula]) -> Formula:
    if len(arguments) == 2:  # the common case, and twice as fast without the list
        first, second = arguments
        return lambda values: function(first(values), second(values))
    return lambda values: function(*[argument(values) for argument in arguments])


def _choice(condition: Formula, if_true: Formula, if_false: Formula) -> Formula:
    return lambda values: if_true(values) if condition(values) else if_false(values)


def _short_circuit(operands: Sequence[Formula], *, stop_at: bool) -> Formula:
    def evaluate(values: Values) -> int:
        for operand in operands:
            if bool(result := operand(values)) is stop_at:
                break
        return result

    return evaluate
