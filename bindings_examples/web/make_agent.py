"""Saves an untrained agent for index.html."""

import verve_py as verve

sensors = ["position", "velocity", "angle", "angular velocity"]
actions = ["left", "right"]
verve.Agent(dict.fromkeys(sensors, verve.Continuous()), actions, seed=0).save("npc.xml")
