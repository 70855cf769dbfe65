from hypothesis import settings

settings.register_profile("quick", deadline=None, derandomize=True, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=600)


def pytest_configure(config):
    config.addinivalue_line("markers", "limits_addresses: runs under a limit on address space")
    if not config.getoption("--hypothesis-profile"):
        settings.load_profile("quick")
