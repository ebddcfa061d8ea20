import pytest

from dsh_host import tool

GOOGLE = """Copy a file.

    It keeps the times.

    Args:
        source (str): The file
            to read: any kind.

        target: Where to write.

    Returns:
        bytes: The count.

    Raises:
        OSError: Sometimes.
    """
SPHINX = """Copy a file.

    It keeps the times.

    :param str source: The file
        to read: any kind.
    :param target: Where to write.
    :type target: str
    :returns: The count.
    :raises OSError: Sometimes.
    """
NUMPY = """Copy a file.

    It keeps the times.

    Parameters
    ----------
    source : str
        The file
        to read: any kind.
    target
        Where to write.

    Returns
    -------
    int
        The count.
    """


def described(docstring):
    def copy(source: str, target: str): ...

    copy.__doc__ = docstring
    definition = tool(copy)
    return definition.description, [
        each.get("description") for each in definition.parameters["properties"].values()
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("docstring", [GOOGLE, SPHINX, NUMPY], ids=["google", "sphinx", "numpy"])
def test_each_style_gives_the_same_descriptions(docstring, newline):
    assert described(docstring.replace("\n", newline)) == (
        "Copy a file.\n\nIt keeps the times.",
        ["The file to read: any kind.", "Where to write."],
    )


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        (None, ("", [None, None])),
        ("Args:\n    source: A.\n    target: B.", ("", ["A.", "B."])),
        ("Copy.\nArgs:\n  source: A.\nNote:\n  Slow.", ("Copy.\n\nNote:\n  Slow.", ["A.", None])),
        ("Copy.\n\nParameters\n---\nsource, target : str\n    A path.", ("Copy.", ["A path.", "A path."])),
        ("Copy.\n\nReturns: a count.", ("Copy.\n\nReturns: a count.", [None, None])),
    ],
)
def test_unusual_layouts_lose_no_text(docstring, expected):
    assert described(docstring) == expected
