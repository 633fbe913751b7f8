import pytest

import verve_py as verve
from verve_py import catalog


@pytest.mark.parametrize("agent_class", [verve.Crowd, *map(catalog.get_agent_class, verve.KINDS)])
def test_load_on_instance_raises_type_error(agent_class):
    instance = agent_class.__new__(agent_class)  # Skips compilation.
    with pytest.raises(TypeError, match=r"verve\.load"):
        instance.load("npc.xml")
