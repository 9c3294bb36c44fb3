"""How fast shape rows are generated, and how quickly oversized input is refused.

Run: python benchmarks/shapes.py

Times are CPU time, the best of three runs. The peer does what msmodeling's generator does: it hands
each dimension's text to Python's `eval`. It is written here, as msmodeling is not on PyPI.
"""

import contextlib
import io
import itertools
import sys
import tempfile
import time
from pathlib import Path

from gpukernel.cli import main as gpukernel
from gpukernel.shapes import SafeExprEval
from gpukernel.shapes.operators import get_default_theory_generator, load_shape_grid_config
from gpukernel.shapes.templates import generate_from_template

MODELS = ["deepseek-ai/DeepSeek-V3", "Qwen/Qwen3-32B"]
INPUTS = ["(M, K)", "(N // 32, K // 16, 16, 32)", "(N,)"]
OUTPUTS = ["(align(M, 8), N)"]
HEADER = "Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Duration(us)\n"


def pattern(rows):
    sizes = {"M": range(1, rows // 1000 + 1), "N": range(32, 1281, 32), "K": range(16, 401, 16)}
    return {"iterators": sizes, "constraints": ["N % 32 == 0"], "inputs": INPUTS, "outputs": OUTPUTS}


def count(rows):
    return sum(1 for _ in rows)


def eval_peer(pattern):
    functions = {"align": lambda value, multiple: -(-value // multiple) * multiple}
    dimensions = [["M", "K"], ["N // 32", "K // 16", "16", "32"], ["N"], ["align(M, 8)", "N"]]
    for values in itertools.product(*pattern["iterators"].values()):
        names = dict(zip(pattern["iterators"], values, strict=True))
        if all(eval(constraint, functions, names) for constraint in pattern["constraints"]):
            yield [tuple(eval(text, functions, names) for text in shape) for shape in dimensions]


def all_operators(config):
    generators = (get_default_theory_generator(op, MODELS, config, {}) for op in config["assignments"])
    return sum(count(rows) for rows in generators if rows is not None)


def extend_a_table():
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        table = Path(folder, "MatMulV2.csv")
        table.write_text(HEADER)
        gpukernel(["shapes", "--database-path", folder, "--rows", "0"])
        return len(table.read_bytes().splitlines()) - 1


def best_of_three(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def rate(label, work):
    rows, seconds = best_of_three(work)
    print(f"{label:<44}{rows:>10,} rows {seconds:7.3f} s {rows / seconds:>10,.0f} rows/s")
    return rows / seconds


def refusal(label, work):
    def refused():
        try:
            work()
        except ValueError:
            return True
        return False

    was_refused, seconds = best_of_three(refused)
    print(f"{label:<44}{'refused' if was_refused else 'ACCEPTED'} in {seconds * 1000:.2f} ms")
    return was_refused and seconds < 1


def main():
    config = load_shape_grid_config()
    built_in = rate("all operators, DeepSeek-V3 and Qwen3-32B", lambda: all_operators(config))
    small = rate("one pattern", lambda: count(generate_from_template(pattern(100_000), None)))
    large = rate(
        "one pattern, ten times the rows", lambda: count(generate_from_template(pattern(1_000_000), None))
    )
    peer = rate("peer: the same pattern through eval", lambda: count(eval_peer(pattern(20_000))))
    rate("the whole command, one table written", extend_a_table)
    growth = 10 * small / large
    print(f"{small / peer:.1f} times the peer's rate; ten times the rows take {growth:.1f} times as long")
    huge = {"iterators": dict.fromkeys("abcd", range(1, 1001)), "inputs": ["(a, b, c, d)"]}
    refusals = [
        refusal("9**9**9", lambda: SafeExprEval({}).eval("9**9**9")),
        refusal("a grid of 10^12 combinations", lambda: generate_from_template(huge, None)),
    ]
    return 0 if min(built_in, small, large) >= 100_000 and growth < 13 and all(refusals) else 1


if __name__ == "__main__":
    sys.exit(main())
