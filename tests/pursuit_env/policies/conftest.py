import importlib

import pytest


@pytest.fixture(scope="session")
def support(root):
    """The module that the scripts in `tests/policy_libraries` use too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "tests" / "policy_libraries")
        return importlib.import_module("support")
