"""Find the `Simulator` for an unwrapped environment."""

import pkgutil
from typing import Any

from _pursuit.classes import is_instance_by_name
from collab_wrappers.simulators import callbacks
from collab_wrappers.simulators.simulator import Simulator

# The environment's package and base class, and its simulator, which is imported only on a match.
# The first entry whose `supports` accepts the environment is used.
SIMULATORS = [
    ("mpe2", "SimpleEnv", "collab_wrappers.simulators.mpe:MpeSimulator"),
    ("vmas", "Environment", "collab_wrappers.simulators.road_traffic:RoadTrafficSimulator"),
    ("vmas", "Environment", "collab_wrappers.simulators.vmas:VmasSimulator"),
    ("pettingzoo", "raw_env", "collab_wrappers.simulators.sisl:SislPursuitSimulator"),
    ("lbforaging", "ForagingEnv", "collab_wrappers.simulators.foraging:ForagingSimulator"),
    ("rware", "Warehouse", "collab_wrappers.simulators.warehouse:WarehouseSimulator"),
]


def find_simulator_class(env: Any) -> Any:
    """Return the subclass of `Simulator` that is registered for `env`, or None."""
    for package, name, path in SIMULATORS:
        if is_instance_by_name(env, package, name) and pkgutil.resolve_name(path).supports(env):
            return pkgutil.resolve_name(path)
    return None


def create_simulator(
    env: Any,
    positions: callbacks.PositionsCallback | None = None,
    place: callbacks.PlaceCallback | None = None,
    observe: callbacks.ObserveCallback | None = None,
) -> Simulator:
    """Return the simulator that the callbacks define or, without any, the one registered for `env`."""
    simulator_class, name = find_simulator_class(env), type(env).__name__
    if simulator_class and not (positions or place or observe):
        return simulator_class(env)
    if simulator_class and simulator_class.is_batched:
        message = f"{name} is a batched simulator, which takes no positions, place or observe."
        raise TypeError(message)
    if not positions:
        raise TypeError(f"{name} requires positions=lambda env: {{agent: (x, y)}}.")
    return callbacks.CallbackSimulator(env, positions, place, observe)
