"""The zoo loads once, and a user's own `agents` package or directory keeps working."""

import pytest

import pursuit_env
from agents.scripted.spring import Spring

USER_MODULE = "def chase(observations):\n    return observations[..., 8:10]\n"
LAYOUTS = {  # The user's files in `agents/`. The first one defines the policy.
    "package": ["ppo.py", "maddpg.py", "training.py", "__init__.py"],
    "directory that shadows modules": ["ppo/__init__.py", "maddpg.py", "training.py"],
    "directory": ["custom.py"],
}
ASSERT_LOADED_ONCE = """
import sys
modules = {id(module): module for module in sys.modules.values()}.values()
specs = [module.__spec__ for module in modules if getattr(module, "__spec__", None)]
paths = [spec.origin for spec in specs if spec.name.startswith(("agents.", "_pursuit.zoo."))]
assert len(paths) == len(set(paths)), sorted(paths)
"""


def write_user_files(directory, names):
    """Write `names` to `directory/agents`, and return the module name of the first."""
    for name in names:
        (path := directory / "agents" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(USER_MODULE)
    return "agents." + names[0].removesuffix(".py").removesuffix("/__init__")


def test_plugins_are_the_classes_of_the_agents_package():
    assert type(pursuit_env.make_agent("spring", pursuit_env.parallel_env())) is Spring
    assert Spring.__module__ == "agents.scripted.spring"


@pytest.mark.slow
@pytest.mark.parametrize("is_user_first", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_program_imports_user_modules_and_the_zoo_in_any_order(
    python, tmp_path, layout, is_user_first
):
    module = write_user_files(tmp_path, LAYOUTS[layout])
    zoo_import = """
import pursuit_env
teams = [pursuit_env.make_agent(name, pursuit_env.parallel_env()) for name in ("spring", "mappo")]
"""
    imports = [zoo_import, f"from {module} import chase\n"][:: -1 if is_user_first else 1]
    code = "".join(imports) + ASSERT_LOADED_ONCE + "print(type(teams[0]).__module__)"
    package = "agents" if layout == "directory" else "_pursuit.zoo"
    assert python("-c", code) == f"{package}.scripted.spring\n"


@pytest.mark.slow
def test_zoo_modules_import_each_other_when_the_user_shadows_one(python, tmp_path):
    write_user_files(tmp_path, ["training.py"])
    code = """
import agents.scripted.spring
from agents.ppo.settings import Settings
from agents.ppo.trainer import Run
from agents.training import chase
run = Run(team="mappo", settings=Settings())
assert type(agents.make("spring", run.config)) is agents.scripted.spring.Spring
"""
    python("-c", code + ASSERT_LOADED_ONCE)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["package", "directory that shadows modules"])
def test_commands_and_evaluate_find_user_modules_and_the_zoo(python, tmp_path, layout):
    module = write_user_files(tmp_path, LAYOUTS[layout])
    code = f"""
import pursuit_lab
from pursuit_lab.cli.arguments import main
options = "--episodes 1 --benefit-episodes 20 --set max_cycles=500".split()
assert not main(["evaluate", "{module}:chase", *options])
assert not main(["train", "--episodes", "1"])
from {module} import chase
options = dict(episodes=1, benefit_episodes=20, max_cycles=500, baselines=False)
print(*pursuit_lab.evaluate(chase, **options).teams)
"""
    # As in the console script, -P keeps the working directory off `sys.path` at first.
    output = python("-P", "-c", code + ASSERT_LOADED_ONCE)
    assert f"{module}:chase is independent" in output and "predator earns" in output
    assert all(f"| {name} " in output for name in ("chaser", "random-network", "spring", "maddpg"))
    assert output.endswith("\nchase\n")


@pytest.mark.slow
def test_user_directory_is_found_after_the_zoo_has_loaded(python, tmp_path):
    module = write_user_files(tmp_path, LAYOUTS["directory"])
    code = f"""
import pursuit_env, pursuit_lab
pursuit_env.as_policy("{module}:chase", pursuit_env.parallel_env())
print(pursuit_lab.zoo.Run.__module__)
"""
    assert python("-P", "-c", code + ASSERT_LOADED_ONCE) == "agents.training.run\n"
