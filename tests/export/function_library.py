"""Translates many JAX functions into one shared library, so that they share one compilation."""

import ctypes
import subprocess

import numpy as np

from benchmarks.native import STRICT_FLAGS
from verve_py.export.compiler.translation_unit import TranslationUnit, trace_function
from verve_py.xla.jaxpr import iterate_equations


class FunctionLibrary:
    """`cases` maps a name to a function and examples of its arguments.

    The first `in_place_count` outputs overwrite the first inputs.
    """

    def __init__(self, cases, in_place_count=0):
        self._unit, self._slots = TranslationUnit(), {}
        jaxprs = {
            name: trace_function(function, *examples)
            for name, (function, *examples) in cases.items()
        }
        self.primitives = {
            equation.primitive.name
            for jaxpr in jaxprs.values()
            for equation in iterate_equations(jaxpr)
        }
        for name, jaxpr in jaxprs.items():
            inputs, outputs = self._slots[name] = [
                [self._unit.reserve_slot(aval.shape, aval.dtype) for aval in avals]
                for avals in (jaxpr.in_avals, jaxpr.out_avals)
            ]
            outputs[:in_place_count] = inputs[:in_place_count]
        entries = []
        for index, (name, jaxpr) in enumerate(jaxprs.items()):
            self._unit.define_function(f"case{index}", jaxpr, *self._slots[name])
            entries.append(f"void run{index}(float *f, uint32_t *w) {{ case{index}(f, w); }}\n")
        self.source = "\n".join([self._unit.generate_source(), *entries])

    def build_runner(self, directory, command):
        """Compile with `command`, and return a function that runs a case by name."""
        code_path, path = directory / "cases.c", directory / "cases.so"
        code_path.write_text(self.source)
        subprocess.run(
            [*command, *STRICT_FLAGS, "-shared", "-fPIC", code_path, "-o", path, "-lm"], check=True
        )
        library = ctypes.CDLL(str(path))

        def run_case(name, *arguments):
            # A NaN fill pattern exposes uninitialized reads and out-of-bounds writes.
            pools = {
                pool: np.full(n + 64, 0xFFC12345, np.uint32) for pool, n in self._get_pool_sizes()
            }
            inputs, outputs = self._slots[name]
            for slot, argument in zip(inputs, arguments, strict=True):
                words = argument.astype(np.uint32) if argument.dtype == bool else argument
                _get_slot_words(pools, slot)[:] = words.ravel().view(np.uint32)
            before = {pool: words.copy() for pool, words in pools.items()}
            function = getattr(library, f"run{list(self._slots).index(name)}")
            function(*(ctypes.c_void_p(pools[pool].ctypes.data) for pool in "fw"))
            results = [_decode_words(_get_slot_words(pools, slot), slot) for slot in outputs]
            for slot in outputs:
                _get_slot_words(pools, slot)[:] = _get_slot_words(before, slot)
            for pool, size in self._get_pool_sizes():
                changed = np.flatnonzero(pools[pool] != before[pool])
                assert np.all((changed >= self._unit.reserved_sizes[pool]) & (changed < size))
            return results

        return run_case

    def _get_pool_sizes(self):
        return self._unit.pool_sizes.items()


def _get_slot_words(pools, slot):
    return pools[slot.pool][slot.offset : slot.offset + slot.size]


def _decode_words(words, slot):
    if slot.dtype == bool:
        assert np.all(words <= 1)
    return (words != 0 if slot.dtype == bool else words.view(slot.dtype).copy()).reshape(slot.shape)
