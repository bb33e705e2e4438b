"""Recognise the checkpoints of training libraries, without unpickling them."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import safetensors

from _pursuit.storage import PathLike

_FILE_PATTERNS = (  # the checkpoint within a directory of BenchMARL, EPyMARL, MAPPO or orbax
    "checkpoints/checkpoint_*.pt",
    "agent.th",
    "actor.pt",
    "_METADATA",
    "default/_METADATA",
    "*/default/_METADATA",
)
_SB3_CLASSES = {"maskable": "MaskablePPO", "recurrent": "RecurrentPPO", "crossq": "CrossQ"} | {
    family: family.upper() for family in ("ars", "qrdqn", "tqc")
}
_SB3_CLASSES_BY_ATTRIBUTE = {
    "clip_range": "PPO",
    "target_entropy": "SAC",
    "policy_delay": "TD3",
    "exploration_fraction": "DQN",
    "cg_max_steps": "TRPO",
}


def reject_third_party_checkpoint(path: PathLike) -> None:
    """Raise a `ValueError` that ends with the line that loads `path`, if another library wrote it."""
    if line := _get_loading_line(Path(path).absolute()):
        needs_network = "(network, " in line or ":= network)" in line
        network = ", where `network` is an instance of your class" if needs_network else ""
        raise ValueError(
            f"{path} is another library's checkpoint, which we never load, since loading may run "
            "code. Load it yourself, and pass `policy`, or `module:policy` to a command"
            f"{network}: {line}"
        )


def _get_loading_line(path: Path) -> str | None:
    if (path / "class_and_ctor_args.pkl").exists() or (path / "rllib_checkpoint.json").exists():
        is_algorithm = any(path.glob("algorithm_state.*"))
        module, name = (
            ("algorithms", "Algorithm") if is_algorithm else ("core.rl_module", "RLModule")
        )
        return (
            f"from ray.rllib.{module} import {name}; policy = {name}.from_checkpoint({str(path)!r})"
        )
    if path.is_dir() and not (path / "weights.safetensors").exists():
        files = [file for pattern in _FILE_PATTERNS for file in path.glob(pattern)]
        path = max(files, key=lambda file: file.stat().st_mtime, default=path)
    if not path.is_file():
        return None
    literal = repr(str(path))
    if path.name == "_METADATA":
        load = f"ocp.StandardCheckpointer().restore({str(path.parent)!r})"
        return f"import orbax.checkpoint as ocp; policy = (network, {load})"
    with (
        suppress(safetensors.SafetensorError, OSError),
        safetensors.safe_open(path, "numpy") as file,
    ):
        if "header" in (file.metadata() or {}):  # ours
            return None
        if any("," in name for name in file.keys()):  # noqa: SIM118
            load = f"policy = (network, load_params({literal}))"
            return f"from jaxmarl.wrappers.baselines import load_params; {load}"
        load = f"(policy := network).load_state_dict(load_file({literal}))"
        return f"from safetensors.torch import load_file; {load}"
    if path.suffix == ".msgpack":
        load = f"flax.serialization.msgpack_restore(pathlib.Path({literal}).read_bytes())"
        return f"import flax, pathlib; policy = (network, {load})"
    if path.suffix in (".pt", ".pth", ".th"):
        return _get_torch_line(path)
    return _get_sb3_line(path) if zipfile.is_zipfile(path) else None


def _get_torch_line(path: Path) -> str:
    literal = repr(str(path))
    if (path.parent.parent / "config.pkl").exists():
        load = f"policy = Experiment.reload_from_file({literal})"
        return f"from benchmarl.experiment import Experiment; {load}"
    with suppress(zipfile.BadZipFile, StopIteration), zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(name) as file:
            if not file.read(32)[2:].startswith((b"ccollections\n", b"}")):  # not a state dict
                return f"import torch; policy = torch.load({literal}, weights_only=False)"
    return f"import torch; (policy := network).load_state_dict(torch.load({literal}))"


def _get_sb3_line(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        package, *parts = data["policy_class"]["__module__"].split(".")
    except zipfile.BadZipFile, KeyError, TypeError, ValueError:
        return None
    family = "".join(parts[-2:-1])  # as in "stable_baselines3.sac.policies"
    if package in ("stable_baselines3", "sb3_contrib") and family in _SB3_CLASSES:
        name = _SB3_CLASSES[family]
    else:  # The policy class is the user's own, or several algorithms share it.
        names = (name for key, name in _SB3_CLASSES_BY_ATTRIBUTE.items() if key in data)
        name = next(names, "A2C")
        package = "sb3_contrib" if name == "TRPO" else "stable_baselines3"
    return f"from {package} import {name}; policy = {name}.load({str(path)!r})"
