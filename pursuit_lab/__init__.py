"""Evaluation, experiments, reports and the `pursuit-collab` command."""

from pursuit_lab.evaluation.measurement import Measurement
from pursuit_lab.experiments.benchmarks import BenchmarkTable
from pursuit_lab.experiments.comparison import Ranking, compare
from pursuit_lab.experiments.discovery import discover_channels
from pursuit_lab.experiments.evaluate import evaluate
from pursuit_lab.experiments.leaderboard import leaderboard
from pursuit_lab.experiments.partners import CrossPlay, cross_play
from pursuit_lab.reporting.results import Evaluation, Results
from pursuit_lab.tracks.report import RecordingScore
from pursuit_lab.tracks.scoring import score

__all__ = [
    "BenchmarkTable",
    "CrossPlay",
    "Evaluation",
    "Measurement",
    "Ranking",
    "RecordingScore",
    "Results",
    "compare",
    "cross_play",
    "discover_channels",
    "evaluate",
    "leaderboard",
    "score",
]
