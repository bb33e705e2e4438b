"""`pursuit-collab reproduce`: evaluate the teams of Barton et al., also by their own protocol."""

from tqdm import tqdm

from _pursuit.output.directory import OutputDirectory
from _pursuit.output.guard import find_available_path
from pursuit_env.game.config import SCORED_ID, Config
from pursuit_lab import zoo
from pursuit_lab.evaluation.animation import add_animation
from pursuit_lab.evaluation.pipeline import TEST_EPISODES, MeasurementConfig, measure_team
from pursuit_lab.evaluation.rollout import RolloutRunner
from pursuit_lab.experiments.jobs import COMMON_PREY, measure_trained_team
from pursuit_lab.experiments.study import Study
from pursuit_lab.experiments.sweep import run_sweep
from pursuit_lab.reporting.results import REPORT_FILES, Results
from pursuit_lab.reporting.tables import Table

TEAMS = ("chaser", "spring", "maddpg")
PUBLISHED = Table(
    'The study (Barton et al. 2018): reward on an undefined "log scale", so compare orderings only',
    ["team", "n", "reward", "SD", "CCM curve"],
    [
        ["chaser", "10", "1.85 ± 0.47", "0.66", "flat at zero"],
        ["spring", "10", "4.29 ± 0.66", "0.92", "clearly rising, high"],
        ["maddpg", "10", "13.70 ± 1.84", "2.57", "barely above Chaser"],
    ],
)


def run_reproduction(
    outputs: OutputDirectory,
    *,
    train: bool = False,
    train_episodes: int = zoo.DEFAULT_EPISODE_COUNT,
    episodes: int = TEST_EPISODES,
    seed: int = 0,
) -> Results:
    """Test `TEAMS` for `episodes`, with pretrained weights or, if `train`, after `train_episodes`."""
    config = Config.of(SCORED_ID)
    MeasurementConfig(episodes).validate(config)
    setup = {"seed": seed, "episodes": episodes, "weights": "trained" if train else "shipped"}
    study = Study(teams=list(TEAMS), seeds=[seed], episodes=train_episodes, test_episodes=episodes)
    study.build_jobs()  # It validates the arguments before any file is written.
    outputs.reserve(REPORT_FILES, [setup, train and train_episodes])
    teams, baseline = {}, RolloutRunner.from_config(config, "random-network", COMMON_PREY, seed)
    if train:
        # A directory whose study differs only in test_episodes is measured again, not retrained.
        manifest = study.manifest._replace(upgrade=lambda old: old | {"test_episodes": episodes})
        directory = find_available_path(outputs.path / "training", manifest.find_conflict)
        has_conflict = bool(study.manifest.find_conflict(directory))
        trained = run_sweep(study, directory, overwrite=has_conflict)
        if trained.failures:
            raise RuntimeError(f"Training failed: {trained.failures}")
        teams = trained.teams
    for name in tqdm([] if train else TEAMS, unit=" teams", leave=False, disable=None):
        weights = zoo.Weights.load(zoo.get_pretrained_path(name))
        runner = baseline.with_team(name).with_opponents(weights.path)
        teams[name] = measure_trained_team(runner, weights, episodes)
    measurement = measure_team(baseline, COMMON_PREY, MeasurementConfig(episodes))
    results = Results(
        title="Collaboration in a predator-prey game: the study, reproduced",
        teams=teams | {"random-network": add_animation(measurement, baseline)},
        setup=setup,
        notes=["MADDPG acts with the noise of its training (SD 1), and the other teams with none."],
        more_tables=[PUBLISHED],
    )
    outputs.write(results.encode_files())
    return results
