"""The export under MSVC's dialect of C, and through its generated C# wrapper."""

import subprocess
from pathlib import Path

import pytest

import verve_py as verve
from verve_py.cli import main

GAME_SOURCE = """
using System;
static class Game {
    static void Main() {
        var agent = new NpcAgent(seed: 1);
        double[] obs = new double[NpcAgent.SENSORS], action = new double[NpcAgent.ACTIONS];
        byte[] mask = {0, 1, 0, 0, 1};
        agent.Update(obs, 0, NpcAgent.End.GoesOn, 0.05f, action, mask);
        Console.WriteLine(action[NpcAgent.ACTION_Z] + " " + action[NpcAgent.ACTION_M]);
        agent.OverrideAction(new double[] {2, 0.05, 5}, demonstration: true);
        agent.Update(obs, 0, NpcAgent.End.GoesOn, 0.001f, action);
        Console.WriteLine(action[NpcAgent.ACTION_Z] + " " + action[NpcAgent.ACTION_M]);
        var values = new float[NpcAgent.VALUES];
        agent.GetActionValues(obs, values, mask);
        for (int i = NpcAgent.VALUE_M; i < NpcAgent.VALUES; i++)
            Console.WriteLine(float.IsNegativeInfinity(values[i]));
        agent.SetSkillLevel(0.5f);
        try { agent.SetSkillLevel(1.5f); }
        catch (ArgumentException error) { Console.WriteLine(error.Message); }
        agent.BeginUpdate(obs, 0, NpcAgent.End.GoesOn, action, dt: 0.1f);
        System.Threading.Tasks.Task.Run(() => agent.FinishUpdate()).Wait();
        agent.BeginUpdate(obs, 1, NpcAgent.End.Terminated, action); // Store finishes it.
        GC.Collect();
        var restored = new NpcAgent(seed: 2);
        restored.Restore(agent.Store());
        var stats = new float[NpcAgent.STATS];
        restored.GetStats(stats);
        Console.WriteLine(stats[NpcAgent.STAT_EPISODES]);
        try { agent.Act(obs, new double[1]); }
        catch (ArgumentException error) { Console.WriteLine(error.Message); }
    }
}
"""


@pytest.fixture(autouse=True)
def save_tabular_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verve.QLearningAgent([verve.Discrete(3)], 2, seed=0).save("a.xml")


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_c_compiles_without_restrict_keyword_and_refuses_fast_math(find_program):
    assert main(["export", "a.xml"]) == 0
    # In MSVC's default mode, `restrict` is an ordinary identifier.
    flags = "-Drestrict=identifier", "-D_MSC_VER=1930", "-DVERVE_NO_VECTORS", "-fsyntax-only"
    command = find_program("clang"), *flags, "npc.c"
    assert run_command(*command).returncode == 0
    assert "/fp:precise" in run_command(*command, "-D_M_FP_FAST").stderr


@pytest.mark.slow
def test_csharp_wrapper_returns_every_head(find_program, model_free_agent):
    model_free_agent.save("b.xml")
    assert main(["export", "b.xml", "--csharp", "--double"]) == 0
    Path("Game.cs").write_text(GAME_SOURCE)
    for command in (
        [find_program("cc"), "-shared", "-fPIC", "npc.c", "-o", "libnpc.so", "-lm"],
        [find_program("mcs"), "-warnaserror", "Game.cs", "NpcAgent.cs"],
    ):
        subprocess.run(command, check=True)
    output = run_command(find_program("mono"), "Game.exe").stdout
    assert output.splitlines() == [
        "1 6",
        "2 5",  # The applied action repeats until the next decision.
        "True",
        "False",
        "skill_level must be from 0 to 1.",
        "1",
        "action must have length 3, got 1.",
    ]


@pytest.mark.slow
def test_csharp_wrapper_links_statically_on_ios(find_program):
    assert main(["export", "a.xml", "--csharp"]) == 0
    for symbols, is_static in [("UNITY_IOS", True), ("UNITY_IOS;UNITY_EDITOR", False)]:
        command = [find_program("mcs"), "-target:library", f"-define:{symbols}", "NpcAgent.cs"]
        subprocess.run(command, check=True)
        assert (b"__Internal" in Path("NpcAgent.dll").read_bytes()) == is_static


def test_export_replaces_only_generated_wrapper():
    wrapper = Path("NpcAgent.cs")
    wrapper.write_text("class Mine {}")
    assert main(["export", "a.xml", "--csharp"]) == 1
    assert (wrapper.read_text(), Path("npc.c").exists()) == ("class Mine {}", False)
    assert main(["export", "a.xml", "--csharp", "--overwrite"]) == 0
    assert main(["export", "a.xml", "--act-only"]) == 0
    assert "CAN_LEARN = 0;" in wrapper.read_text()
