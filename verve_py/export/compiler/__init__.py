"""A compiler from JAX functions to C, independent of any agent.

`translate` lowers a jaxpr to loops over lazy `tensors`, `schedule` eliminates dead code and fuses
loops, `memory` assigns buffer offsets, and `codegen` emits the C.
"""
