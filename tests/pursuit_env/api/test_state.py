import pytest

import agents
import pursuit_env


def run_episode(team_name, source, api, **options):
    """Score one episode in which both sides read `source`: "state" or "observations"."""
    env = getattr(pursuit_env, api)(max_cycles=500, **options)
    team, prey = agents.make(team_name, env), agents.make("evader", env)
    observations = env.reset(seed=0)
    for _ in range(500):
        if source == "state":
            observations = dict(zip(env.agents, env.state().reshape(4, -1)))
        elif api == "env":
            observations = {agent: env.observe(agent) for agent in env.agents}
        else:
            observations = observations[0]
        actions = team.act(observations) | prey.act(observations)
        if api == "env":
            for agent in env.possible_agents:
                env.step(actions[agent])
        else:
            observations = env.step(actions)
    return env.collaboration_result


@pytest.mark.parametrize("api", ["parallel_env", "env"])
@pytest.mark.parametrize("options", [{}, {"pendulum_viewer": True}, {"pendulum_mode": "paper"}])
def test_state_gives_the_same_score_as_observations(api, options):
    actual, expected = (
        run_episode("spring", source, api, **options) for source in ("state", "observations")
    )
    assert actual.valid and actual.score == expected.score > 0


def test_state_does_not_leak_the_pendulum_through_the_prey_row():
    env = pursuit_env.parallel_env()
    states = []
    for pendulum_seed in (1, 2):
        env.reset(seed=0, options={"pendulum_seed": pendulum_seed})
        states.append(env.state().reshape(4, -1))
    assert (states[0] != states[1]).any(axis=1).tolist() == [True, True, True, False]
