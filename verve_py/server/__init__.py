"""The TCP server for `verve serve`, which implements the protocol of Godot RL Agents 0.7.

A scene is the game's set of environments. A body is one of them: an "agent" in the protocol.
"""
