import runpy
import sys
from pathlib import Path

import pytest

SCRIPT_PATH = Path(__file__).parents[2] / "bindings_examples" / "gymnasium" / "train.py"


@pytest.mark.slow
def test_training_script_learns_cart_pole(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train.py", "CartPole-v1", "20"])
    runpy.run_path(str(SCRIPT_PATH), run_name="__main__")
    returns = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(returns) == 20
    assert sum(returns[-5:]) / 5 > 150  # A random policy scores about 22.
