"""`evaluate`: any policy beside baselines, on the same starts and against the same opponents."""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from _pursuit.checks import check_integer
from _pursuit.output.directory import OutputDirectory
from _pursuit.output.guard import find_available_path
from _pursuit.storage import PathLike
from collab_wrappers import Estimate
from pursuit_env.game.tasks import TASKS, find_nearest_task
from pursuit_env.policies.adapters import per_agent
from pursuit_env.policies.resolver import PolicySpec, get_policy_name
from pursuit_lab import zoo
from pursuit_lab.evaluation.animation import add_animation
from pursuit_lab.evaluation.backends.pursuit import build_config
from pursuit_lab.evaluation.backends.registry import create_backend
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend
from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.evaluation.pipeline import (
    METRICS,
    TEST_EPISODES,
    MeasurementConfig,
    check_policies,
    get_default_benefit_episodes,
    measure_team,
)
from pursuit_lab.evaluation.policies.isolation import preserve_user_state
from pursuit_lab.evaluation.policies.wrapped import EnvWrapper, WrappedTeam
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments import training
from pursuit_lab.experiments.discovery import check_channels_known
from pursuit_lab.reporting.results import REPORT_FILES, Evaluation

_UNTRAINED_BASELINES = ("chaser", "random-network", "spring")
_RANDOM_EPISODES = 100


def evaluate(
    team: PolicySpec | Any,
    *,
    prey: PolicySpec | Any = None,
    task: str | None = None,
    any_rules: bool = False,
    env: Callable[[], Any] | str | None = None,
    team_agents: Sequence[str] | None = None,
    prey_agents: Sequence[str] | None = None,
    channels: Mapping[str, Any] | None = None,
    wrapper: EnvWrapper | None = None,
    train_prey: bool | int = False,
    metrics: Collection[str] = METRICS,
    episodes: int = TEST_EPISODES,
    benefit_episodes: int | None = None,
    seed: int = 0,
    baselines: bool = True,
    name: str | None = None,
    out: PathLike | OutputDirectory | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Evaluation:
    """Measure a team's return, whether it responds to its members, and whether that helps.

    The policies, their torch modules and all random generators are left as they were found.

    Args:
        team: Anything that `pursuit_env.as_policy` takes: a plugin's name, a weights directory, a
            torch module or other callable, a `per_agent` function, or a list with one per slot.
        prey: The same for the prey; by default the evader.
        task: `"tag"`, `"fog"` or `"pincer"`. By default the rules are those that the team was
            made for, or else those of `"tag"`.
        any_rules: Whether weights may be tested under other rules than those of their training.
        env: Makes an environment to measure in: one of PettingZoo, VMAS or JaxMARL, or of Gymnasium
            with a tuple of action spaces. `team` may then be a dict of batched policies by agent.
            `prey` plays the agents that are not on the team; by default such a dict, or a
            `per_agent` team, plays them too.
        team_agents: The team's names in `env`; by default all that are not in `prey_agents`.
        prey_agents: What the team chases in `env`; by default the other agents.
        channels: Entries of the observations in `env` that come from teammates, as
            `{name: indices}` or `{agent: {name: indices}}`. A known family needs none.
        wrapper: From a PettingZoo parallel environment of the predators to one that changes their
            observations or actions, such as a delay or a frame stack. It wraps an `env` whole.
        train_prey: Train a new prey against `team` instead: True for 100,000 episodes, or a
            number of episodes.
        metrics: Any of `"score"`, `"strength"` and `"benefit"`. The return is always measured.
        episodes: Long episodes, for `score`; and blocks of 80 short ones, for `short_score`.
        benefit_episodes: Pairs of 25-step episodes, for the return and the benefit; by default
            2,000, or fewer for more than 25 predators. In `env`, pairs of its episodes; by default
            about 500, and fewer long ones.
        seed: Determines every start, and the policies' noise.
        baselines: Whether to measure Chaser, a random network, Spring and a trained team too:
            MADDPG, or on `fog` and `pincer` MAPPO. In `env`, the return of random actions.
        name: What to call the team.
        out: A directory for `results.json`, the figures, the LaTeX table and `report.html`.
        overwrite: Whether to replace files in `out` that another run wrote.
        options: For our environment. With `env`: `max_cycles`, and for an unknown simulator
            `positions`, `place` and `observe`, as `PendulumProbe` takes them.

    Returns:
        The verdict and the estimates, with the baselines' in `teams`.

    Example:
        >>> evaluate("chaser", episodes=1, benefit_episodes=50, baselines=False).verdict
        'independent'
    """
    check_integer("seed", seed, 0)
    training.check_no_interface_options(options)
    if not isinstance(train_prey, bool):
        check_integer("train_prey", train_prey, 1)
    if train_prey and prey is not None:
        raise ValueError("Give either a prey or train_prey, not both.")
    if env is None and (team_agents or prey_agents or channels):
        raise ValueError("team_agents, prey_agents and channels describe an env. Give that too.")
    if env is not None and (train_prey or task or any_rules):
        raise ValueError("task, any_rules and train_prey are for our own game, not for an env.")
    name = name or get_policy_name(team)
    outputs = open_output_directory(out, overwrite, team, prey, env)
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    config = MeasurementConfig(episodes, benefit_episodes, metrics)
    setup: dict[str, Any]
    with preserve_user_state(team, prey):
        if env is None:
            prey = "evader" if prey is None else prey
            game = build_config(team, prey, task=task, **options)
            config.validate(game)
            runner = RolloutRunner.from_config(game, team, prey, seed, any_rules)
            runners, notes = _add_baselines(runner, name, team, baselines, wrapper)
            title, setup = name, {"prey": get_policy_name(prey), "env": asdict(game)}
        else:
            config.validate()
            backend = create_backend(env, team_agents, prey_agents, channels, wrapper, **options)
            check_channels_known(backend)
            runner, setup = _create_third_party_runner(backend, team, prey, seed)
            runners, notes, title = {name: runner}, [], f"{name} in {backend.spec.name}"
        fingerprint, curves = check_policies(runners[name]), list[Any]()
        benefit_episodes = benefit_episodes or get_default_benefit_episodes(runners[name])
        setup |= {"seed": seed, "episodes": episodes, "benefit_episodes": benefit_episodes}
        if outputs:
            identity = [setup, list(runners), metrics, baselines, train_prey, fingerprint]
            outputs.reserve(REPORT_FILES, identity)
        if train_prey:
            trained_prey, curves = _train_prey(runners[name], train_prey, outputs)
            runners = {key: value.with_opponents(trained_prey) for key, value in runners.items()}
            count = curves[0][-1]["episodes"]
            setup["prey"] = f"MADDPG, trained against {name} for {count:,} episodes"
        config = config._replace(benefit_episodes=benefit_episodes)
        teams = {key: _measure_row(value, setup["prey"], config) for key, value in runners.items()}
        if env is not None and baselines:
            notes.append(_measure_random_baseline(runner, benefit_episodes, setup))
    teams[name], title = replace(teams[name], learning=curves), f"Evaluation of {title}"
    evaluation = Evaluation(title=title, name=name, teams=teams, setup=setup, notes=notes)
    if outputs:
        outputs.write(evaluation.encode_files())
    return evaluation


def open_output_directory(
    out: PathLike | OutputDirectory | None, overwrite: bool, *inputs: Any
) -> OutputDirectory | None:
    """Return the output directory `out`, in which the files of the policies `inputs` are protected."""
    if out is None or isinstance(out, OutputDirectory):
        return out
    return OutputDirectory(Path(out), overwrite, input_files=zoo.find_input_files(*inputs))


def _measure_row(runner: RolloutRunner, prey_name: str, config: MeasurementConfig) -> Measurement:
    with tqdm(unit=" steps", unit_scale=True, leave=False, disable=None, delay=3) as bar:
        measurement = measure_team(replace(runner, on_progress=bar.update), prey_name, config)
    return add_animation(measurement, runner) if measurement.scores else measurement


def _add_baselines(
    runner: RolloutRunner, name: str, team: PolicySpec, baselines: bool, wrapper: EnvWrapper | None
) -> tuple[dict[str, RolloutRunner], list[str]]:
    """Return the runners of the team and of the zoo's baselines, behind `wrapper`, and notes."""
    task, runners, notes = find_nearest_task(runner.config), {name: runner}, []
    names = (*_UNTRAINED_BASELINES, "maddpg" if task == "tag" else "mappo") if baselines else ()
    for other in [other for other in names if other != team]:
        if other in _UNTRAINED_BASELINES or runner.config.rules() == TASKS[task].rules():
            runners[f"{other} (ours)" if other == name else other] = runner.with_team(other)
        else:
            notes.append(f"{other.upper()} is left out: its shipped weights are for other rules.")
    for key, team_runner in runners.items():
        if wrapper:
            wrapped = WrappedTeam(team_runner.team.player, wrapper)
            runners[key] = runner.with_team(wrapped)
            if baselines and not wrapped.preserves_spaces:
                notes.append("The wrapper changes the spaces, so the baselines play without it.")
                break
    return runners, notes


def _create_third_party_runner(
    backend: ThirdPartyBackend, team: Any, prey: Any, seed: int
) -> tuple[RolloutRunner, dict[str, Any]]:
    """Return the runner, and its part of the stored setup."""
    runner = RolloutRunner.from_players(backend, team, "random" if prey is None else prey, seed)
    prey_name = get_policy_name(prey) if backend.opponents else "none"
    if backend.opponents and prey is None:
        player = runner.team.player
        has_opponents = isinstance(player, Mapping) and player.keys() >= set(backend.opponents)
        if not (has_opponents or isinstance(player, per_agent)):
            names = ", ".join(backend.opponents)
            raise ValueError(f"Say who plays {names}: prey= takes a policy, or 'random'.")
        runner = runner.with_opponents(player)
        prey_name = "played by the team's own policy"
    name, cast, max_cycles, *_ = backend.spec
    game: dict[str, Any] = {
        "name": name,
        "team": cast.team,
        "prey": cast.prey,
        "max_cycles": max_cycles,
    }
    game["declared_channels"] = {
        channel: {agent: indices.tolist() for agent, indices in entries.items()}
        for channel, entries in backend.declared_entries.items()
    }
    return runner, {"prey": prey_name, "env": game}


def _measure_random_baseline(
    runner: RolloutRunner, episode_count: int, setup: dict[str, Any]
) -> str:
    """Store the return of random actions in `setup`, and describe it."""
    try:
        batch = runner.with_team("random").collect_rollouts(min(_RANDOM_EPISODES, episode_count))
    except Exception as error:  # The team's own result is complete, and must not be lost.
        return f"The random baseline is left out, since it raised {error!r}."
    estimate = Estimate.of(batch.returns)
    setup["random_reward"] = estimate.mean
    return f"A team that acts at random earns {estimate}."


def _train_prey(
    runner: RolloutRunner, episodes: bool | int, outputs: OutputDirectory | None
) -> tuple[PolicySpec, list[Any]]:
    """Return a prey that MADDPG trained against the team, and a list of its learning curve."""
    length: dict[str, Any] = {} if episodes is True else {"episodes": episodes}
    run = training.make_run(runner.team.player, runner.config.rules(), seed=runner.seed, **length)
    with tempfile.TemporaryDirectory() as temporary_directory:
        parent = outputs.path if outputs else Path(temporary_directory)
        directory = find_available_path(parent / "prey", run.manifest.find_conflict)
        weights = training.train_with_scores(run, directory)
    return run.players(weights)[1], [weights.header["curve"]]
