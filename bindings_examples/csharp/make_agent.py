"""Saves an untrained agent for Game.cs."""

import verve_py as verve

sensors = ["height", "velocity", "distance", "gap"]
actions = ["glide", "flap"]
verve.Agent(dict.fromkeys(sensors, verve.Continuous()), actions, seed=0).save("npc.xml")
