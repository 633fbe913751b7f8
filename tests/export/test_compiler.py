"""Loop fusion and buffer reuse must take effect, and must not change any result."""

import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.export.cases import FLOAT, INT, create_zeros
from tests.export.function_library import FunctionLibrary
from verve_py.export.compiler.translation_unit import TranslationUnit, trace_function
from verve_py.xla.kernels import apply_if

SHAPE = (3, 20)

# Each takes two arrays and an index. Integer values stay integers, so that results match exactly.
OPERATIONS = [
    lambda a, b, i: a + b,
    lambda a, b, i: jnp.maximum(a, b - 1),
    lambda a, b, i: jnp.where(a > b, 1.0, b),
    lambda a, b, i: (a * 2) / 2 - b[::-1],
    lambda a, b, i: a[:, ::-1],
    lambda a, b, i: a,
    lambda a, b, i: jnp.zeros_like(a),
    lambda a, b, i: a - b.max(axis=1, keepdims=True),
    lambda a, b, i: a + b[i % 3],
    lambda a, b, i: a.T.reshape(SHAPE),
    lambda a, b, i: jnp.roll(a, 1, axis=1),
    lambda a, b, i: jnp.stack([a[1], b[0], a[0] + 1]),
    lambda a, b, i: a.at[i % 3].set(b[0]),
    lambda a, b, i: a.at[:, i].add(b[:, 0]),
    lambda a, b, i: lax.dynamic_update_slice(a, b[:, 1:], (0, i % 2)),
    lambda a, b, i: jnp.sign(a) @ jnp.sign(b).T @ jnp.sign(a),
]


def run_random_program(seed, arrays, index, depth=0):
    """Apply random operations, loops and branches that overwrite some of `arrays`."""
    generator, arrays = random.Random(seed), list(arrays)
    for _ in range(7 - 2 * depth):
        nested_seed, captured = generator.random(), generator.choice(arrays)

        def run_nested(arrays, inner_index=index, seed=nested_seed, outer=captured):
            return run_random_program(seed, [*arrays, outer], inner_index, depth + 1)[:-1]

        kind = generator.randrange(12 if depth < 2 else 9)
        if kind == 9:
            arrays = apply_if(arrays[0][0, 0] > 0, run_nested, arrays)
        elif kind == 10:
            arrays = lax.fori_loop(0, index % 3, lambda i, x, body=run_nested: body(x, i), arrays)
        elif kind == 11:
            arrays = lax.cond(index > 2, run_nested, lambda x: x[::-1], arrays)
        else:
            result = generator.choice(OPERATIONS)(*generator.choices(arrays, k=2), index)
            arrays[generator.randrange(len(arrays))] = result
    return arrays


def check_random_programs(seeds, directory, compiler):
    def create_function(seed):
        return lambda a, b, c, index: run_random_program(seed, [a, b, c], index)

    cases = {
        seed: (create_function(seed), *[create_zeros(FLOAT, *SHAPE)] * 3, create_zeros(INT))
        for seed in seeds
    }
    run_case = FunctionLibrary(cases, in_place_count=3).build_runner(directory, [compiler, "-O1"])
    rng = np.random.default_rng(0)
    for seed in seeds:
        compiled = jax.jit(
            create_function(seed), compiler_options={"xla_backend_optimization_level": 0}
        )
        for index in map(INT, range(6)):
            arrays = rng.integers(-3, 4, (3, *SHAPE)).astype(FLOAT)
            expected = compiled(*arrays, index)
            np.testing.assert_array_equal(
                run_case(seed, *arrays, index), expected, f"Program {seed}"
            )


@pytest.mark.slow
def test_random_in_place_programs_match_jax(find_program, tmp_path):
    check_random_programs(range(10), tmp_path, find_program("clang"))


def translate_in_place(function, *examples):
    """Return the unit and the C code for `function`, whose output overwrites its first input."""
    unit = TranslationUnit()
    slots = [unit.reserve_slot(example.shape, example.dtype) for example in examples]
    unit.define_function("step", trace_function(function, *examples), slots, slots[:1])
    baseline_code = re.sub(
        r"#ifdef AVX2_VARIANTS.*?#endif", "", unit.generate_source(), flags=re.DOTALL
    )
    return unit, baseline_code.partition("void step")[2]


def test_table_is_updated_in_place_through_branches_and_loops():
    def run_step(table, row):
        def update_table(table):
            old = table[row]
            table = lax.fori_loop(0, row, lambda i, table: table.at[i].add(old), table)
            return lax.cond(row > 1, lambda: table.at[0, row].set(old[0]), lambda: table)

        return apply_if(row > 0, update_table, table)

    unit, code = translate_in_place(run_step, create_zeros(FLOAT, 1000, 32), create_zeros(INT))
    assert "memcpy" not in code
    assert unit.pool_sizes["f"] == 1000 * 32 + 32  # The table, and the row that was read.


def test_flag_that_is_constant_in_both_arms_removes_a_later_branch():
    def run_step(x, row):
        x, flag = apply_if(row > 0, lambda old: (old[0] + 1, (row > 1) & False), (x, False))
        return apply_if(flag, jnp.sin, x)

    _, code = translate_in_place(run_step, create_zeros(FLOAT, 4), create_zeros(INT))
    assert "sin" not in code


def test_loops_over_the_same_array_fuse_and_need_no_scratch():
    def run_step(x):
        shared = jnp.maximum(x * 2, 1)
        return x + (shared.sum() + (shared * x).sum() + shared.max())

    unit, code = translate_in_place(run_step, create_zeros(FLOAT, 512))
    assert code.count("for (") == 2  # One for all three reductions, and one for the result.
    assert unit.pool_sizes == unit.reserved_sizes


def test_scratch_space_is_reused():
    def run_step(x):
        for _ in range(20):
            x = x[::-1] * x.sum()
        return x

    unit, _ = translate_in_place(run_step, create_zeros(FLOAT, 512))
    assert unit.pool_sizes["f"] <= 4 * 512


@pytest.mark.parametrize(
    "transform", [lambda x: x * x[::-1], lambda x: jnp.roll(x, 1) + x, jnp.sin]
)
def test_code_size_is_linear_in_function_length(transform):
    def run_step(x):
        for _ in range(300):
            x = transform(x)
        return x

    _, code = translate_in_place(run_step, create_zeros(FLOAT, 64))
    assert len(code) < 300 * 1000
