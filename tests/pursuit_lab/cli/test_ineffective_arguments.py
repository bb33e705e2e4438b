"""An argument that could have no effect is an error, raised before anything is written."""

from pathlib import Path

import pytest

from agents.maddpg.plugins import get_pretrained_path
from agents.ppo.settings import Settings
from agents.ppo.trainer import Run, train


@pytest.mark.parametrize(
    "command, message",
    [
        ("train --team mappo --learners predator_0", "every agent of that side learns"),
        ("train --team chaser --learners prey_0 --learners predator_0", "prey='maddpg'"),
        ("train --team mappo --set probed_share=0.001", "rounds to 0"),
        ("train --team mappo --set collaboration_gate=true", "without collaboration_weight"),
        ("train --team ippo --set noise=0.5 --set continuous_actions=false", "noise=0.5 has no"),
        ("train --team mappo --checkpoint-seconds nan", "checkpoint_seconds"),
        ("train --set render_mode=human", "render_mode has no effect"),
        ("train --task fog --set task=tag", "task is set twice"),
        ("evaluate chaser --set n_prey=1 --set n_prey=2", "n_prey is set twice"),
        ("evaluate chaser --set info_layout=flat", "info_layout has no effect"),
        ("evaluate chaser --train-prey 0", "train_prey must be at least 1"),
        ("evaluate chaser --train-prey --prey evader", "not both"),
        ("reproduce --train-episodes 10", "without --train"),
        ("watch --gif a.gif --set max_cycles=5", "use --steps"),
        ("play --set continuous_actions=false", "has no effect on play"),
    ],
)
def test_an_ineffective_argument_is_rejected(cli, tmp_path, command, message):
    assert message in cli(*command.split(), status=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "settings, arguments, message",
    [
        ("", ["--workers", 1, "--ray", "local"], "no effect with ray"),
        ('[[settings]]\n[[settings]]\nteams = "ippo"\nstiffness = 2', [], "none of those teams"),
    ],
)
def test_an_ineffective_sweep_setting_is_rejected(cli, settings, arguments, message):
    Path("s.toml").write_text(f'teams = ["ippo", "spring"]\n{settings}')
    assert message in cli("sweep", "s.toml", "--out", "out", *arguments, status=1)
    assert not Path("out").exists()


def test_ineffective_run_arguments_are_rejected(tmp_path):
    with pytest.raises(ValueError, match="none of them learns here"):
        Run(team="maddpg", prey="evader", start_from=get_pretrained_path("chaser"))
    with pytest.raises(ValueError, match="cannot be applied to the policy object"):
        Run(team=lambda observations: observations[..., :2], team_options={"stiffness": 2})
    train(Run(team="ippo", episodes=4), tmp_path, progress=False)
    with pytest.raises(ValueError, match="no effect with start_from"):
        Run(team="ippo", start_from=tmp_path, settings=Settings(noise=0.5))
