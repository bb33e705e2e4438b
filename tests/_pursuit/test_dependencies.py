import tomllib

from packaging.requirements import Requirement


def load_requirements(root, extra=None):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    lines = project["optional-dependencies"][extra] if extra else project["dependencies"]
    return {requirement.name: requirement for requirement in map(Requirement, lines)}


def test_packages_whose_private_api_is_used_have_an_upper_bound(root):
    for name in ("numba", "pymunk"):
        assert "<" in {clause.operator for clause in load_requirements(root)[name].specifier}


def test_the_ray_extra_supports_client_addresses(root):
    assert "client" in load_requirements(root, "ray")["ray"].extras
