from docs.hook_reference import PAGE, reference


def test_the_hook_reference_matches_the_hookspecs():
    assert PAGE.read_text("utf-8") == reference(), "run: python tests/docs/hook_reference.py"
