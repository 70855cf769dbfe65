from hypothesis import settings

settings.register_profile("quick", deadline=None, derandomize=True, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=600)


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized: limits or measures the process's memory")
    if not config.getoption("--hypothesis-profile"):
        settings.load_profile("quick")
