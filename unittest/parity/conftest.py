import functools

import pytest


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the `Exported` of a case of the zoo, and builds each once."""
    from zoo import Exported

    folder = tmp_path_factory.mktemp("models")
    return functools.cache(lambda name: Exported(name, folder))
