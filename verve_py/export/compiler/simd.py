"""The prelude of generated code, and AVX2 variants of vector code for runtime dispatch."""

import functools
import re
from importlib import resources


def generate_prelude() -> str:
    """Return the macros and helper functions that every generated file starts with."""
    vectors = _read_source("vectors.c")
    return "\n\n".join([_read_source("prelude.c"), vectors, generate_avx2_variant(vectors)])


def generate_avx2_variant(code: str, *defined_names: str) -> str:
    """Return a conditionally compiled copy of `code` for AVX2, with `defined_names` suffixed."""
    names = _find_width_dependent_names().union(defined_names)
    text = re.sub(
        r"\w+", lambda word: get_avx2_name(word[0]) if word[0] in names else word[0], code
    )
    return f"#ifdef AVX2_VARIANTS\n{text}\n#endif"


def get_avx2_name(name: str) -> str:
    return f"{name}_avx2"


@functools.cache
def _find_width_dependent_names() -> frozenset[str]:
    """Return the C identifiers whose definitions depend on the lane count."""
    definition = re.compile(r"^(?:#define|typedef \w+|INLINE \w+) (\w+)", re.M)
    return frozenset(
        [*definition.findall(_read_source("vectors.c")), "LANES", "HAS_FMA", "INLINE", "NOINLINE"]
    )


def _read_source(filename: str) -> str:
    return resources.files(__package__).joinpath(filename).read_text("utf-8").rstrip()
