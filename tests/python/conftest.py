"""The tests use a cache, as users do, but never the user's."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PLIANT_CACHE_SIZE", "500M")
        patch.delenv("PLIANT_CACHE", raising=False)
        yield
