"""XLA compiler options for the tabular solvers and learners.

Relies on the names of two HLO passes and of one debug option of XLA's CPU backend.
"""

TABULAR_COMPILER_OPTIONS = {
    # The first pass would split any read from a large table among threads, however few elements
    # it reads. The second would copy tables in order to save a little arithmetic.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion",
    # Without this, a step that reads one entry of a table and writes another may copy the table.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}
