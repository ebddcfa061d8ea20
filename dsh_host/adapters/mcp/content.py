"""The host's content blocks as MCP's."""

from dsh_host import Audio, ContentBlock, Image, Resource
from dsh_host.adapters.mcp import revisions
from dsh_host.wire.blocks import as_text
from dsh_host.wire.plain import Record


def mcp_block(block: ContentBlock, revision: str) -> Record:
    """A block that the revision lacks becomes a line of text that names it."""
    match block:
        case Image():
            return {"type": "image", "data": block.data, "mimeType": block.media_type}
        case Audio() if revision >= revisions.AUDIO:
            return {"type": "audio", "data": block.data, "mimeType": block.media_type}
        case Resource() if block.text is not None or block.data is not None:
            body = {"blob": block.data} if block.text is None else {"text": block.text}
            return {"type": "resource", "resource": present(uri=block.uri, mimeType=block.media_type, **body)}
        case Resource() if revision >= revisions.LINKS:
            facts = present(description=block.description, mimeType=block.media_type)
            return {"type": "resource_link", "uri": block.uri, "name": block.name or block.uri, **facts}
    return {"type": "text", "text": as_text([block])}


def present(**members: object) -> Record:
    return {key: each for key, each in members.items() if each is not None}
