"""The ways in which programs write a value without meaning to hide it."""

import json
import os
import re
from urllib.parse import quote, quote_plus


def spellings(value: str) -> set[str]:
    """The value itself, and as it looks inside JSON, a `repr` or a URL."""
    data = os.fsencode(value)
    in_json = {json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    in_json |= {each.replace("/", r"\/") for each in in_json}
    # Whether `repr` escapes a ' depends on the rest of the string that the value is in.
    in_repr = {repr(value + '"')[1:-2], repr(data + b'"')[2:-2]}
    in_repr |= {each.replace(r"\'", "'") for each in in_repr}
    in_url = {quote(data), quote(data, safe=""), quote(data, safe="!*'()"), quote_plus(data)}
    in_url |= {re.sub("%..", lambda escape: escape[0].lower(), each) for each in in_url}
    return {value} | in_json | in_repr | in_url
