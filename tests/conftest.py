import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates, which pytest-xdist cannot send from a worker."""
    report = yield
    report.sections = [
        (name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections
    ]
    return report
