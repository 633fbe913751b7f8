"""The base agent class, and the compiled programs and state buffers behind it.

`BaseAgent` holds an `AgentDefinition` (settings and input parsers) and a `Runner` (state buffers).
Both refer to a `Program`, which compiles the pure functions of an `Algorithm` on demand. A
`SplitRunner` leaves each step's learning to the shared `workers`.
"""
