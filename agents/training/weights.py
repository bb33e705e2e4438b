"""Weights files: the learners' arrays, and a header that describes their training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from _pursuit.checks import check_integer, check_number
from _pursuit.storage import FileFormat, PathLike, wrap_parse_errors
from pursuit_env.game.rules import COUNT_FIELDS, Rules
from pursuit_env.policies.checkpoints import reject_third_party_checkpoint

WEIGHTS_FILE = "weights.safetensors"
ROLES = {"predator": "team", "prey": "prey"}  # each side's key in a header
_RULES_OF_VERSION_1 = {  # Constants in version 1, independent of later defaults.
    "contact_reward": 10.0,
    "velocity_kept": 0.75,
    "predator_radius": 0.075,
    "predator_acceleration": 3.0,
    "predator_top_speed": 1.0,
    "prey_radius": 0.05,
    "prey_acceleration": 4.0,
    "prey_top_speed": 1.25,
    "obstacle_radius": 0.2,
}


def upgrade_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    """Add the rules that version 1 omitted to the header of a run or a weights file."""
    return header | {"env": _RULES_OF_VERSION_1 | header["env"]} if "env" in header else header


WEIGHTS = FileFormat("weights", 2, upgrade_header)


class Weights(NamedTuple):
    """A weights file. `arrays` has keys `<agent or side>.<actor or critic>.<layer>`."""

    arrays: dict[str, np.ndarray]
    header: dict[str, Any]
    path: Path

    @classmethod
    def load(cls, path: PathLike) -> Weights:
        """Read and validate the weights file at `path`, or the one in that run directory."""
        reject_third_party_checkpoint(path)
        path = Path(path) / WEIGHTS_FILE if Path(path).is_dir() else Path(path)
        if not path.is_file():
            raise FileNotFoundError(f"There are no weights at {path}.")
        arrays, header = WEIGHTS.read_arrays(path)
        weights = cls(arrays, header, path)
        with wrap_parse_errors(f"{path} is damaged"):
            weights.rules  # noqa: B018
            check_integer("hidden", header["settings"]["hidden"], 1)
            check_number("noise", header["settings"]["noise"], 0)
            names = [*header["learners"], *weights.policy_names]
            tables = [header["curve"][-1], *(header[role]["options"] for role in ROLES.values())]
            if {*map(type, names)} != {str} or {*map(type, [*tables, *header["curve"]])} != {dict}:
                raise ValueError("its policy names or its learning curve are malformed")
        return weights

    @property
    def policy_names(self) -> list[str]:
        """The names of the team and of the prey in the training run."""
        return [self.header[role]["name"] for role in ROLES.values()]

    @property
    def rules(self) -> dict[str, Any]:
        """The training rules. A rule that is newer than the file has its default."""
        stored = self.header["env"]
        names = {*COUNT_FIELDS, *(stored.keys() & Rules().rules().keys())}
        return Rules(**{name: stored[name] for name in names}).rules()

    def check_rules(self, rules: Rules, any_rules: bool = False) -> None:
        """Raise `ValueError` if `rules` differ from training; with `any_rules`, only for other shapes."""
        for name, value in self.rules.items():
            actual = getattr(rules, name)
            # These change the observation layout, so `any_rules` cannot allow them.
            toggles_fog = name == "sight_radius" and None in (value, actual)
            changes_shape = name in COUNT_FIELDS or toggles_fog
            if value != actual and (changes_shape or not any_rules):
                hint = "try them with any_rules=True (--set any_rules=true)"
                raise ValueError(
                    f"The weights in {self.path} were trained with {name}={value}, but this "
                    f"environment has {name}={actual}. Train for it with `pursuit-collab train`, "
                    f"or {'use a scripted agent' if changes_shape else hint}."
                )

    def get_network(
        self, owner: str, role: str, shapes: Mapping[str, tuple[int, ...]]
    ) -> dict[str, np.ndarray]:
        """Return the float32 arrays `<owner>.<role>.*`, checked against `shapes`. Files omit empty ones."""
        arrays = {}
        for name, shape in shapes.items():
            array = self.arrays.get(f"{owner}.{role}.{name}", np.empty(shape if 0 in shape else 0))
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(
                    f"{self.path} is invalid: {owner}.{role}.{name} must be finite and of shape "
                    f"{shape}, got shape {array.shape}."
                )
            arrays[name] = array.astype(np.float32)
        return arrays
