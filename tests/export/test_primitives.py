import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export.cases import ELEMENTWISE, FLOAT, INT, STRUCTURAL, UINT, create_zeros
from tests.export.function_library import FunctionLibrary
from verve_py.export import UnsupportedError
from verve_py.export.compiler.translate import PRIMITIVES

CASES = ELEMENTWISE | STRUCTURAL
# Undefined behaviour traps, which needs no sanitizer library.
TRAP_FLAGS = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
BUILD_COMMANDS = [
    ["gcc", "-O2", "-DVERVE_ONE_WIDTH"],
    ["clang", "-march=native"],
    ["gcc", "-DVERVE_NO_VECTORS", *TRAP_FLAGS],
]

EXTREMES = {
    FLOAT: [0, 0.5, 1, 1.5, 2.5, 0.49999997, 2**24, 2147483520, 2**31, 2**32, 1e30],
    INT: [0, 1, 2, 31, 32, 33, 2**31 - 1, 2**31],
    UINT: [0, 1, 2, 31, 32, 33, 2**31 - 1, 2**31],
}


@pytest.fixture(scope="module")
def function_library():
    return FunctionLibrary(CASES)


@pytest.fixture(scope="module")
def runners(function_library, find_program, tmp_path_factory):
    return [
        function_library.build_runner(
            tmp_path_factory.mktemp("build"), [find_program(compiler), *flags]
        )
        for compiler, *flags in BUILD_COMMANDS
    ]


def sample_moderate(rng, template):
    if template.dtype == FLOAT:
        return rng.normal(size=template.shape).astype(FLOAT)
    limit = rng.choice([3, 6, 30] if template.shape else [5])
    return np.asarray(
        rng.integers(-limit, limit + 1, template.shape)
        if template.dtype == INT
        else rng.random(template.shape) < 0.5,
        template.dtype,
    )


def sample_extreme(rng, template):
    if template.dtype == bool:
        return sample_moderate(rng, template)
    special = rng.choice(EXTREMES[template.dtype.type], template.shape) * rng.choice(
        [-1, 1], template.shape
    )
    ordinary = (
        rng.normal(0, 50, template.shape)
        if template.dtype == FLOAT
        else rng.integers(2**32, size=template.shape)
    )
    return np.where(rng.random(template.shape) < 0.6, special, ordinary).astype(template.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_c_matches_jax(name, runners):
    function, *examples = CASES[name]
    compiled = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    sample_array, tolerance = (
        (sample_extreme, 0) if name in ELEMENTWISE else (sample_moderate, 1e-4)
    )

    @settings(max_examples=20, derandomize=True, deadline=None, database=None)
    @given(st.integers(0, 2**32))
    def check_seed(seed):
        rng = np.random.default_rng(seed)
        arguments = [sample_array(rng, template) for template in examples]
        expected = [np.asarray(leaf) for leaf in jax.tree.leaves(compiled(*arguments))]
        for command, run_case in zip(BUILD_COMMANDS, runners, strict=True):
            for index, (actual, reference) in enumerate(
                zip(run_case(name, *arguments), expected, strict=True)
            ):
                close = np.isclose(actual, reference, tolerance, tolerance, equal_nan=True)
                matches = close if reference.dtype == FLOAT else actual == reference
                assert matches.all(), (command, index, actual[~matches], reference[~matches])

    check_seed()


@pytest.mark.slow
def test_cases_use_every_translated_primitive(function_library):
    missing = PRIMITIVES - function_library.primitives
    newer_primitives = (
        {"log2", "one_minus_square", "unstack"} if jax.__version_info__ < (0, 12) else set()
    )
    assert missing <= newer_primitives


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.sort, "'sort'"),
        (lambda x: jax.lax.fori_loop(0, 9, lambda _, x: jax.lax.erf(x), x), "'erf'"),
        (lambda x: x.at[jnp.arange(2)].apply(jnp.sin), "'scatter' with a function"),
        (lambda x: (jax.debug.print("{}", x), x)[1], "'debug_"),
        (lambda x: x.astype(jnp.float16).astype(FLOAT), "float16"),
    ],
)
def test_unsupported_primitive_or_dtype_is_named_in_the_error(function, message):
    with pytest.raises(UnsupportedError, match=message):
        FunctionLibrary({"case": (function, create_zeros(FLOAT, 4))})


def test_dead_code_needs_no_translation():
    case = (lambda x: (jnp.sort(x), jnp.sin(x))[1], create_zeros(FLOAT, 4))
    assert "sinf" in FunctionLibrary({"case": case}).source
