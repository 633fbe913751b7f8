"""An exported update in two phases equals the whole one."""

import numpy as np
import pytest

from benchmarks.native import NativeAgent
from tests.export.agents import generate_steps

pytestmark = pytest.mark.slow
OK, STATE, DT, UNFINISHED = 0, 2, 6, 15


def begin_update(npc, obs, reward, dt=None):
    action = np.zeros(3, np.float32)
    dt_pointer = None if dt is None else np.array([dt], np.float32)
    return npc.call_function("begin_update", obs, reward, 0, dt_pointer, None, action), action


@pytest.mark.parametrize("dt", [None, 0.03])
def test_phases_equal_update_even_if_the_second_is_omitted(
    dt, npc, model_free_library, model_free_agent
):
    whole = NativeAgent(model_free_library, model_free_agent)
    for index, (obs, reward) in enumerate(generate_steps(60)):
        error, action = begin_update(npc, obs, reward, dt)
        assert (error, action.tolist()) == (OK, whole.update(obs, reward, dt=dt))
        if index % 5 == 0:
            for each in (npc, whole):
                each.override_action([1, 0.05, 5], demonstration=index > 30)
        if index % 3 == 0:
            assert npc.call_function("finish_update") == npc.call_function("finish_update") == OK
        elif index % 3 == 1:
            assert npc.value(obs) == whole.value(obs)
    assert npc.call_function("finish_update") == OK
    assert npc.store_state() == whole.store_state()


def test_store_is_refused_until_the_update_is_finished(npc, model_free_library):
    ((obs, reward),) = generate_steps(1)
    output = np.zeros(model_free_library.npc_stored_size(), np.uint8)
    assert begin_update(npc, obs, reward)[0] == OK
    assert npc.call_function("store", output, len(output)) == UNFINISHED
    assert not output.any()
    assert npc.call_function("finish_update") == OK
    assert npc.call_function("store", output, len(output)) == OK


def test_invalid_arguments_return_errors(npc):
    ((obs, reward),) = generate_steps(1)
    assert begin_update(npc, obs, reward, dt=-1)[0] == DT
    npc.state_buffer[:] = 0
    assert npc.call_function("finish_update") == STATE
