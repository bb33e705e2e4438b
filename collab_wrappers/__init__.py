"""Record trajectories and measure collaboration by convergent cross mapping (CCM)."""

from _pursuit.protocols import Cast
from collab_wrappers.causality.analysis import AllPairs, CrossMap, ccm, ccm_all_pairs
from collab_wrappers.recording.files import export_csv, load_trajectories, save_trajectories
from collab_wrappers.recording.trajectory import Trajectory
from collab_wrappers.scoring.results import Collaboration, SharedMotion, measure
from collab_wrappers.scoring.statistic import Statistic
from collab_wrappers.scoring.summary import Comparison, Estimate, Summary, compare, summarize
from collab_wrappers.wrappers.probe import PendulumProbe
from collab_wrappers.wrappers.record import RecordTrajectories
from collab_wrappers.wrappers.reward import RewardCollaboration
from collab_wrappers.wrappers.score import ScoreCollaboration

__all__ = [
    "AllPairs",
    "Cast",
    "Collaboration",
    "Comparison",
    "CrossMap",
    "Estimate",
    "PendulumProbe",
    "RecordTrajectories",
    "RewardCollaboration",
    "ScoreCollaboration",
    "SharedMotion",
    "Statistic",
    "Summary",
    "Trajectory",
    "ccm",
    "ccm_all_pairs",
    "compare",
    "export_csv",
    "load_trajectories",
    "measure",
    "save_trajectories",
    "summarize",
]
