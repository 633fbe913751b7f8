"""Writes a trained agent of each kind in the newest format: python -m tests.reliability.saved.write

Run it once for each new format version. It never overwrites existing fixtures.
"""

import json
import re
from pathlib import Path

import numpy as np

import verve_py as verve
from tests.reliability.kinds import KINDS, Game, create_agent
from verve_py.storage.reader import read
from verve_py.storage.upgrades import get_newest_format
from verve_py.storage.writer import write_agent

NETWORK_ARRAY_PATTERN = r"networks\.|parameters|optimizer|target|averaged|directions"
PROBE_STEP_INDICES = range(10**6, 10**6 + 8)


def train_and_save(kind, path):
    """Save in mid-episode soon after the accuracy is 1, for a small file. Return the step index."""
    agent = create_agent(kind)
    game = Game(agent)
    game.run_steps(agent, 2)
    while game.step_index < 30 or game.measure_accuracy(agent) < 1:
        game.run_steps(agent, 30)
    game.run_steps(agent, 30)  # The first perfect policy has little margin.
    agent.save(path)
    return game.step_index


def truncate_weights(path):
    """Zero the low 16 bits of each network weight, so that the file compresses better."""
    saved = read(path)
    state_arrays, slot_arrays = (
        {name: array.read() for name, array in section.items()}
        for section in (saved.arrays, saved.bodies)
    )
    for name, array in state_arrays.items():
        if array.dtype == np.float32 and re.search(NETWORK_ARRAY_PATTERN, name):
            array.view(np.uint32)[...] &= 0xFFFF0000
    write_agent(path, saved.description, state_arrays, slot_arrays)


def main():
    output_directory = Path(__file__).with_name(f"format-{get_newest_format()}")
    output_directory.mkdir()
    for kind in KINDS:
        path = output_directory / f"{kind}.xml"
        step_index = train_and_save(kind, path)
        truncate_weights(path)
        agent = verve.load(path)
        game = Game(agent)
        observations = {index: game.generate_observation(index)[1] for index in PROBE_STEP_INDICES}
        outputs = {index: [agent.act(obs), agent.value(obs)] for index, obs in observations.items()}
        expected = {"turn": step_index, "answers": outputs}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
