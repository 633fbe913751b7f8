"""Functions that together use every translated primitive, at sizes that cover every code path.

An array of up to 8 elements is unrolled. A larger one gets a vector loop and a remainder loop.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from verve_py.core import chance, reductions
from verve_py.xla import kernels

FLOAT, INT, UINT, BOOL = np.float32, np.int32, np.uint32, np.bool_
LENGTH = 27  # Three vectors of eight, and a remainder of three.


def create_zeros(dtype, *shape):
    return np.zeros(shape, dtype)


def combine_functions(*functions):
    return lambda *arguments: [function(*arguments) for function in functions]


COMPARISONS = (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)
BITWISE = (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lambda x, y: ~x)
SHIFTS = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
ARITHMETIC = (lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min)
CASTS = tuple(
    functools.partial(lax.convert_element_type, new_dtype=dtype)
    for dtype in (FLOAT, INT, UINT, BOOL)
)
POWERS = (lax.square, *(functools.partial(lax.integer_pow, y=y) for y in (0, 1, 3, 8)))
INTEGER = (*COMPARISONS, *BITWISE, *SHIFTS, *ARITHMETIC, jnp.remainder, lambda x, y: x // 7)
ROUNDINGS = (lax.floor, lax.ceil, lax.round, jnp.round)


def create_bitcast(dtype):
    return lambda x: lax.bitcast_convert_type(x, dtype)


# These get extreme values of each dtype, and must match exactly.
EXACT = {
    "float pairs": (
        combine_functions(*COMPARISONS, *ARITHMETIC[:3], lax.rem, lax.max, lax.min),
        FLOAT,
        FLOAT,
    ),
    "int pairs": (combine_functions(*INTEGER), INT, INT),
    "uint pairs": (combine_functions(*INTEGER), UINT, UINT),
    "bool pairs": (combine_functions(*COMPARISONS, *BITWISE, lax.max, lax.min), BOOL, BOOL),
    "floats": (
        combine_functions(
            *CASTS, *ROUNDINGS, lax.neg, lax.abs, lax.sign, lax.is_finite, create_bitcast(UINT)
        ),
        FLOAT,
    ),
    "ints": (
        combine_functions(*CASTS, *POWERS, lax.neg, lax.abs, lax.sign, create_bitcast(UINT)),
        INT,
    ),
    "uints": (
        combine_functions(
            *CASTS, lax.sign, create_bitcast(INT), lambda x: create_bitcast(FLOAT)(x >> 2 | 2**29)
        ),
        UINT,
    ),
    "bools": (combine_functions(*CASTS), BOOL),
    "nan": (
        lambda x: combine_functions(*CASTS[1:], lax.is_finite, jnp.isnan)(jnp.log(-jnp.abs(x) - 1)),
        FLOAT,
    ),
    "selects": (
        lambda c, x, y: [jnp.where(c, x, y), jnp.where(c[0], y > 0, c)],
        BOOL,
        FLOAT,
        FLOAT,
    ),
    "clamps": (lambda x, y: [lax.clamp(x, y, x[::-1]), lax.select_n(x % 3, x, y, -y)], INT, INT),
}
ELEMENTWISE = {
    name: (function, *(create_zeros(dtype, LENGTH) for dtype in dtypes))
    for name, (function, *dtypes) in EXACT.items()
}


def apply_smooth_functions(x, y):
    positive = jnp.abs(x) + 0.1
    total_functions = (
        lax.exp,
        lax.exp2,
        lax.expm1,
        lax.sin,
        lax.cos,
        lax.tanh,
        lax.logistic,
        *POWERS,
    )
    return [
        *combine_functions(
            *total_functions, jax.nn.softplus, jax.nn.relu, lax.stop_gradient, jnp.copy
        )(x),
        *combine_functions(lax.log, jnp.log2, lax.log1p, lax.sqrt, lax.rsqrt, lambda x: x**-2)(
            positive
        ),
        *(lax.tan(x / 8), lax.pow(positive, y), lax.atan2(y, positive), y / positive),
    ]


def rearrange_elements(x):
    rows, columns = x.shape
    return [
        *(x.T, x[::-1], x[:, ::-1], x[1:, ::2], x.ravel(), x.T.reshape(rows, columns) + x),
        *(x[:, None] + x[0], jnp.squeeze(x[:1]), jnp.tile(x, (2, 1)), x[:0], x[:, :0].sum(1)),
        *(jnp.concatenate([x, 2 * x[:1]]) + 1, jnp.concatenate([x[:, :1], -x], axis=1) + 1),
        *(jnp.stack([x, -x], axis=1), *jnp.unstack(x[:2]), *jnp.split(x, [1], axis=1)),
        lax.pad(x, 7.0, [(1, 2, 0), (-1, 1, 0)]),
        lax.pad(x, x[0, 0], [(0, -1, 1), (2, 0, 2)]),
        lax.reshape(x, (rows * columns,), dimensions=(1, 0)),
        lax.optimization_barrier(x * 2),
        x + lax.broadcasted_iota(FLOAT, x.shape, 0) * lax.broadcasted_iota(INT, x.shape, 1),
    ]


def reduce_arrays(x, integers, flags):
    results = []
    for axis in (0, 1, None):
        results += [function(x, axis) for function in (jnp.sum, jnp.max, jnp.min)]
        results += [jnp.prod(1 + x / 64, axis), integers.max(axis), integers.sum(axis)]
        results += [integers.argmax(axis), x.argmin(axis), (flags & (integers > 2)).any(axis)]
        results += [(flags | (integers > -2)).all(axis), jnp.bitwise_xor.reduce(integers, axis)]
    return results


def accumulate_axes(x):
    others = lax.cumprod(1 + x / 64), lax.cummin(x, reverse=True), lax.cummax(x, axis=1)
    return [jnp.cumsum(x, axis=0), jnp.cumsum(x, axis=1), *others]


def gather_elements(table, index):
    clipped, filled = (table.at[index].get(mode=mode) for mode in ("clip", "fill"))
    return [
        *(clipped, jnp.nan_to_num(filled, nan=9), table[index[0]], table[:, index[0]]),
        *(table.at[:, index].get(mode="clip"), table.at[index, index[::-1]].get(mode="clip")),
        lax.dynamic_slice(table * 2, (index[0], index[1]), (2, 3)),
        lax.dynamic_slice(table, (index[0].astype(UINT), UINT(1)), (1, 2)),
        jax.vmap(lambda row, start: lax.dynamic_slice(row, (start,), (2,)))(table[:3], index[:3]),
        table[np.array([2, 0, 1])],
        jnp.asarray(np.arange(40, dtype=FLOAT) ** 2).at[index].get(mode="clip"),
    ]


def scatter_elements(table, index):
    rows, distinct = table.at[index], index[0] + jnp.arange(3, dtype=INT)
    updates = jnp.ones((len(index), 1), FLOAT) * table[0]
    return [
        *(
            rows.add(updates),
            rows.subtract(updates),
            rows.min(updates),
            rows.max(updates),
            rows.multiply(0.5),
        ),
        *(
            rows.add(updates, mode="clip"),
            table.at[distinct[:1]].set(table[1]),
            (table > 0).at[0].set(True),
        ),
        table.at[:, index].add(1.0),
        table.at[jnp.abs(index[0]) + jnp.arange(2), index[:2]].set(5.0),
        lax.dynamic_update_slice(table, table[:2, 1:], (index[0], index[1])),
        jax.vmap(lambda row, start: row.at[start].add(3.0))(table[:3], index[:3]),
    ]


def run_loops(x, iteration_count):
    def swap_arrays(carry):
        count, a, b = carry
        return count + 1, b, a.at[count % len(a)].add(b[0]) * 0.5

    def scan_row(total, row):
        return total * 0.5 + row, (total.sum(), row * 2)

    def run_inner_loop(_, outer):
        return lax.fori_loop(
            0, iteration_count, lambda i, inner: inner * 0.5 + outer[::-1] / (i + 2), outer
        )

    grid = x[:, None] * x[:3]
    return [
        lax.while_loop(lambda carry: carry[0] < iteration_count, swap_arrays, (INT(0), x, -x)),
        lax.while_loop(lambda c: c[0], lambda c: (c[1][0] < 3, c[1] + 1), (iteration_count > 0, x)),
        lax.scan(scan_row, x[:3], grid),
        lax.scan(scan_row, x, grid.T, reverse=True),
        lax.scan(scan_row, x[:3], grid[:0]),
        lax.map(lambda row: row[::-1] * x[0], grid),
        lax.fori_loop(0, iteration_count, run_inner_loop, x),
        x,
    ]


def run_branches(x, index):
    def increment_element(table):
        return table.at[index].add(1.0)

    changed = kernels.apply_if(index > 0, increment_element, x * 2)
    return [
        lax.cond(index > 1, lambda: (x, x.sum()), lambda: (x[::-1], FLOAT(1))),
        lax.switch(index, [jnp.sin, increment_element, lambda x: x], x),
        lax.switch(1, [jnp.sin, increment_element], x),
        kernels.apply_if(index > 1, lambda pair: pair[::-1], (x, changed)),
        kernels.apply_if(jnp.bool_(False), increment_element, x),
        changed + x,
    ]


def compute_gradients(weights, inputs):
    def compute_loss(weights):
        hidden = jnp.tanh(kernels.tiled_matmul(inputs, weights))
        return (hidden[:, 1:] ** 2).mean() + jax.nn.logsumexp(hidden @ weights.T)

    return jax.value_and_grad(compute_loss)(weights), kernels.tiled_matmul(inputs, weights)


def add_constants(x):
    """Cover constant folding, index runs in NumPy at export time."""
    table = jnp.asarray(np.random.default_rng(0).normal(size=(LENGTH, 40)).astype(FLOAT))
    counts = jnp.arange(LENGTH, dtype=INT) - 9
    return [
        x + jnp.exp(table).sum(1) + table.max() + table.argmin(1) + (table @ table.T)[3],
        x
        + counts // 4
        + lax.rem(counts, 5)
        + (counts << 30) // 2**30
        + (counts * 1e9).astype(INT) % 7,
        x + jnp.concatenate([table[0, :7], table[1, :20] * 2]) + (table.T @ table[:, 0])[:LENGTH],
        x + (table[:, :, None] + jnp.arange(32.0)).sum(1)[:, 9],
        x + reductions.reduce_sum(table[:8].ravel()),
    ]


def call_core_functions(x, seed):
    key = chance.create_key(seed.astype(UINT))
    return [chance.uniform(key, (LENGTH,)), reductions.min_and_argmin(x), reductions.reduce_sum(x)]


def _create_product_case(left, right, subscripts=None):
    function = jnp.matmul if subscripts is None else functools.partial(jnp.einsum, subscripts)
    return function, create_zeros(FLOAT, *left), create_zeros(FLOAT, *right)


_SHAPES = [(2, 3), (3, LENGTH), (LENGTH, 3), (19, 24)]

# These get moderate values, and indices slightly out of bounds.
STRUCTURAL = {
    **{
        f"smooth {n}": (apply_smooth_functions, create_zeros(FLOAT, n), create_zeros(FLOAT, n))
        for n in (2, LENGTH)
    },
    **{f"rearrangements {s}": (rearrange_elements, create_zeros(FLOAT, *s)) for s in _SHAPES},
    **{
        f"reductions {s}": (
            reduce_arrays,
            create_zeros(FLOAT, *s),
            create_zeros(INT, *s),
            create_zeros(BOOL, *s),
        )
        for s in _SHAPES
    },
    **{f"cumulative {s}": (accumulate_axes, create_zeros(FLOAT, *s)) for s in _SHAPES[:2]},
    **{
        f"gather {n}": (gather_elements, create_zeros(FLOAT, *s), create_zeros(INT, n))
        for s, n in [((3, 4), 3), ((19, 24), 20)]
    },
    **{
        f"scatter {n}": (scatter_elements, create_zeros(FLOAT, *s), create_zeros(INT, n))
        for s, n in [((3, 4), 3), ((19, 24), 20)]
    },
    **{f"loops {n}": (run_loops, create_zeros(FLOAT, n), create_zeros(INT)) for n in (4, LENGTH)},
    **{
        f"branches {n}": (run_branches, create_zeros(FLOAT, n), create_zeros(INT))
        for n in (4, LENGTH)
    },
    "product small": _create_product_case((2, 3), (3, 4)),
    "product short": _create_product_case((7,), (7, LENGTH)),
    "product of vectors": _create_product_case((LENGTH,), (LENGTH,)),
    "product of a few rows": _create_product_case((3, LENGTH), (LENGTH,)),
    "product of eight rows": _create_product_case((8, 512), (512,)),
    "product of many rows": _create_product_case((20, LENGTH), (LENGTH,)),
    "product tiled": _create_product_case((6, 20), (20, 64)),
    "product ragged": _create_product_case((5, LENGTH), (LENGTH, 21)),
    "product narrow": _create_product_case((18, 32), (32, 3)),
    "product transposed": _create_product_case((20, 6), (24, 20), "km,nk->mn"),
    "product batched": _create_product_case((3, 4, 18), (3, 18, 8), "bmk,bkn->bmn"),
    "product of two axes": _create_product_case((3, 18, 2), (18, 3, 9), "abm,ban->mn"),
    "product of integers": (
        lambda a, b: [a @ a.T, b @ b.T, a @ b.T],
        create_zeros(INT, 3, LENGTH),
        create_zeros(BOOL, 3, LENGTH),
    ),
    "gradients": (compute_gradients, create_zeros(FLOAT, 20, 24), create_zeros(FLOAT, 5, 20)),
    "constants": (add_constants, create_zeros(FLOAT, LENGTH)),
    "core functions": (call_core_functions, create_zeros(FLOAT, 96), create_zeros(INT)),
}
