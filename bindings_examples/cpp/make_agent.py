"""Saves an untrained agent for game.cpp."""

import verve_py as verve

sensors = ["position", "velocity", "target", "target velocity"]
actions = ["left", "right"]
verve.Agent(dict.fromkeys(sensors, verve.Continuous()), actions, seed=0).save("npc.xml")
