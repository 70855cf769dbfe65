import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("quick", deadline=None, derandomize=True, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=600)


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized: limits or measures the process's memory")
    if not config.getoption("--hypothesis-profile"):
        settings.load_profile("quick")


@pytest.fixture(scope="session")
def interacting():
    """Shops whose effect depends on the signs of a and b, so that nodes order them again.

    There are so many shops that a later order, which lists few of them, is hashed.
    """
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(12_000, 3)).round(2), columns=list("abc"))
    shop = random.integers(300, size=len(X))
    y = random.normal(size=(300, 2, 2))[shop, 1 * (X.a > 0), 1 * (X.b > 0)] + shop / 50
    names = pd.Series(shop.astype(str)).mask(shop == 0)
    return X.assign(shop=names), y + 0.1 * random.normal(size=len(X))
