"""Saves an untrained agent for game.lua."""

import verve_py as verve

sensors = ["paddle", "ball x", "ball y", "ball vx"]
actions = ["left", "right"]
verve.Agent(dict.fromkeys(sensors, verve.Continuous()), actions, seed=0).save("npc.xml")
