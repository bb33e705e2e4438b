"""The verdicts on scripted teams in MPE, SMAX and Overcooked. It runs in JaxMARL's environment."""

import sys
from pathlib import Path

from pursuit_lab import evaluate

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from teams import jaxmarl_reference, overcooked, smax

OPTIONS = {"metrics": ["strength", "benefit"], "baselines": False, "seed": 1000}

for teams in (jaxmarl_reference, smax, overcooked):
    env = teams.TASK.make_env()  # JAX caches the compiled methods of each instance.
    arguments = teams.TASK.arguments | OPTIONS | {"env": lambda env=env: env}
    coordinated = evaluate(teams.COORDINATED, **arguments)
    assert coordinated.verdict == "collaborative", (teams.__name__, coordinated.reason)
    blind = evaluate(teams.BLIND, **arguments | {"benefit_episodes": 20})
    assert blind.verdict == "independent", (teams.__name__, blind.reason)
    assert blind.measurement.benefits.earned and blind.benefit.mean == 0, (
        teams.__name__,
        blind.benefit,
    )
print("passed")
