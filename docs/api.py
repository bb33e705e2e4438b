"""Write the API reference from the docstrings: python docs/api.py > docs/api.md"""

import dataclasses
import importlib
import inspect
import re
from annotationlib import Format
from collections.abc import Container
from functools import cached_property
from typing import Any

# The public API: by module, each name with its members. Anything else is internal.
PUBLIC_NAMES = {
    "pursuit_lab": {
        "BenchmarkTable": "rankings tables figure to_latex save_figure rows pairs",
        "CrossPlay": "names rewards prey episode tables figure to_latex save_figure matrix rows",
        "Evaluation": (
            "title teams setup failures notes more_tables name tables figure to_latex save_figure "
            "load verdicts rows to_json write measurement verdict short_reward reward score "
            "p_value strength benefit prey reason short_score channel_benefits channel_strengths"
        ),
        "Measurement": (
            "prey episode unit rewards short_reward captures cross_play scores strength benefits "
            "responds smallest_benefit seed_verdicts influence influence_p common_pendulum "
            "over_time study_protocol own_prey learning animation reward score p_value benefit "
            "verdict to_json from_json over_seeds reason short_score channel_benefits "
            "channel_strengths pendulum_reaches"
        ),
        "Ranking": "values teams tables figure to_latex save_figure rows pairs",
        "RecordingScore": "team numbers cells curves measured test notes to_json figure",
        "Results": (
            "title teams setup failures notes more_tables tables figure to_latex save_figure load "
            "verdicts rows to_json write"
        ),
        "compare": "",
        "cross_play": "",
        "discover_channels": "",
        "evaluate": "",
        "leaderboard": "",
        "score": "",
    },
    "pursuit_env": {
        "Config": (
            "n_predators n_prey n_obstacles contact_reward velocity_kept predator_radius "
            "predator_acceleration predator_top_speed prey_radius prey_acceleration "
            "prey_top_speed obstacle_radius arena_size predator_speed prey_speed sight_radius "
            "see_teammates catchers catch_radius shared_reward on_capture max_cycles pendulum "
            "pendulum_mode pendulum_viewer continuous_actions collaboration info_layout "
            "render_mode predators prey agents bodies side rules of cast pendulum_slots plain "
            "endless without_slot"
        ),
        "Layout": "velocity position obstacles predators prey of",
        "Options": "",
        "Policy": "remembers decide reset seed start snapshot restore act",
        "Rules": (
            "n_predators n_prey n_obstacles contact_reward velocity_kept predator_radius "
            "predator_acceleration predator_top_speed prey_radius prey_acceleration "
            "prey_top_speed obstacle_radius arena_size predator_speed prey_speed sight_radius "
            "see_teammates catchers catch_radius shared_reward on_capture predators prey agents "
            "bodies side rules"
        ),
        "as_policy": "",
        "env": "",
        "make_agent": "",
        "parallel_env": "",
        "per_agent": "",
        "vector_env": "",
        "wrap_recurrent": "",
    },
    "collab_wrappers": {
        "AllPairs": (
            "names skill lag test p_value q_value significant min_p_value dimension delay "
            "exclusion dependence_p_value undetermined"
        ),
        "Cast": "agents team prey isolated indices",
        "Collaboration": (
            "cast statistic episodes reason id pairs weights pair_skills convergence entries "
            "valid n_steps skill null chance score p_value influence measured curve over_time"
        ),
        "Comparison": "difference ci95 p_value",
        "CrossMap": (
            "library_sizes skill p_value min_p_value test statistic null dimension delay "
            "exclusion lag lag_scan backwards convergence dependence_p_value undetermined"
        ),
        "Estimate": "n mean sd ci95 of p_value",
        "PendulumProbe": "pendulum_agent",
        "RecordTrajectories": "trajectories save export_csv",
        "RewardCollaboration": "shares",
        "ScoreCollaboration": "collaboration_result collaboration_results",
        "SharedMotion": (
            "cast statistic episodes reason id matrix entries valid n_steps shared_motion curve"
        ),
        "Statistic": "state neighbours lag exclusion surrogates",
        "Summary": "values p_value detected n_skipped curve of score",
        "Trajectory": "cast positions probe pendulum actions rewards viewer n_steps id",
        "ccm": "",
        "ccm_all_pairs": "",
        "compare": "",
        "export_csv": "",
        "load_trajectories": "",
        "measure": "",
        "save_trajectories": "",
        "summarize": "",
    },
    "collab_wrappers.plots": {
        "plot_convergence": "",
        "plot_influence": "",
        "plot_over_time": "",
    },
    "agents": {
        "make": "",
        "names": "",
    },
    "agents.sb3": {
        "PursuitVecEnv": (
            "reset step_async step_wait snapshot restore close render get_images get_attr "
            "set_attr env_method env_is_wrapped set_options"
        ),
        "SB3Agent": "remembers decide reset seed start snapshot restore act",
        "CollaborationCallback": "",
    },
    "agents.ppo.trainer": {
        "Run": (
            "team prey learners episodes seed env team_options settings start_from method "
            "algorithm config start learning learning_sides describe players"
        ),
        "train": "",
    },
}
FIELD_COMMENT = re.compile(r"^    ([a-z]\w*): .*?( = \S+)?  # (?!type:)(.*)", re.MULTILINE)
PACKAGE_PREFIXES = ("_pursuit", "agents", "collab_wrappers", "pursuit_")


def format_signature(name: str, function: Any, included: Container[str] | None = None) -> str:
    """Return the signature without annotations, limited to the parameters in `included`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
        and (included is None or parameter.name in included)
    ]
    return name + re.sub(r"<function (\w+).*?>", r"\1", str(inspect.Signature(parameters)))


def format_members(cls: type, member_names: list[str]) -> list[str]:
    """Return a line for each documented member. Raise `AttributeError` if one does not exist."""
    lines, field_names = {}, set()
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith(PACKAGE_PREFIXES):
            continue
        field_names.update(inspect.get_annotations(base, format=Format.STRING))
        for name, default, comment in FIELD_COMMENT.findall(inspect.getsource(base)):
            lines[name] = f"- `{name}{'' if '(' in default else default}`: {comment}"
    for name in set(member_names) - field_names:
        member = getattr(cls, name)
        is_property = isinstance(member, property | cached_property)
        heading = name if is_property else format_signature(name, member)
        summary = (inspect.getdoc(member) or "").partition("\n")[0]
        lines[name] = f"- `{heading}`" + (summary and f": {summary}")
    return [lines[name] for name in member_names if name in lines]


def format_entry(name: str, value: Any, member_names: list[str]) -> str:
    """Return the signature and docstring of a function or class, and the listed members."""
    if not inspect.isclass(value):
        heading = format_signature(name, value)
    elif inspect.isfunction(value.__init__):
        included = member_names if dataclasses.is_dataclass(value) else None
        heading = format_signature(name, value.__init__, included)
    else:  # a NamedTuple or a TypedDict
        heading = f"{name}: {', '.join(getattr(value, '_fields', None) or value.__annotations__)}"
    summary, _, details = (inspect.getdoc(value) or "").partition("\n")
    parts = [f"### {name}", summary, f"```\n{heading}\n{details}".rstrip() + "\n```"]
    if member_names:
        parts.append("\n".join(format_members(value, member_names)))
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print("# API reference\n\nThis page lists the public API; any other name may change.")
    print("A *world* is one copy of an environment in a batch.")
    print("`python docs/api.py > docs/api.md` writes the page from the docstrings.")
    for module_name, members_by_name in PUBLIC_NAMES.items():
        module = importlib.import_module(module_name)
        print(f"\n## {module_name}")
        for name, members in members_by_name.items():
            print("\n" + format_entry(name, getattr(module, name), members.split()))
