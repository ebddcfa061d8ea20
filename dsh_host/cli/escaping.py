"""Text that a terminal shows and does not obey."""


def visible(text: str, *, keep: str = "") -> str:
    """`text` with each control, bidi or other unprintable character spelt as in Python, but for `keep`."""
    if text.isprintable():
        return text
    hidden = (each for each in set(text) if not each.isprintable() and each not in keep)
    return text.translate({ord(each): ascii(each)[1:-1] for each in hidden})
