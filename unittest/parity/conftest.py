import functools

import pytest

pytest.register_assert_rewrite("comparison")


def pytest_configure(config):
    for notice in (
        "Using non-standard custom kernel",
        "Sparse invariant checks",
        "HIP-HOP-NN is",
        "Wolf",
    ):
        config.addinivalue_line("filterwarnings", f"ignore:{notice}")


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the `Exported` of a case of the zoo, and builds each once."""
    from zoo import Exported

    folder = tmp_path_factory.mktemp("models")
    return functools.cache(lambda name: Exported(name, folder))
