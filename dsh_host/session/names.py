"""A session's id, which may be any text, as a name that is safe in a file system and in an index."""

lazy import hashlib
lazy import re


def name_of(id: str) -> str:
    """A plain lower-case id is its own name. Any other gets a digest added, so that no two share one."""
    name = re.sub(r"[^a-z0-9_-]", "_", id.lower())[:100]
    if name != id:
        name += "." + hashlib.sha256(id.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    return name
