"""Which version of each file an agent has seen."""

import hashlib
import os
from io import BufferedReader

from dsh_host import AgentView, PluginContext

SEEN = "fs/seen"
_DIGITS = 16


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def version_of_file(file: BufferedReader, status: os.stat_result, max_bytes: int) -> str:
    """By content, so that `touch` is no change. A file too large to be edited is not worth a pass."""
    if status.st_size > max_bytes:
        return stamp(status)
    return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def stamp(status: os.stat_result) -> str:
    """Differs once the file has been changed or replaced."""
    return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"


class _Notes:
    versions: dict[str, str] | None = None


class Seen:
    """Kept in each agent's session. Calls with no agent share one set of notes, in memory."""

    def __init__(self, context: PluginContext) -> None:
        self._notes = context.state(_Notes)

    def by(self, agent: AgentView | None) -> dict[str, str]:
        """The versions by path. The log is gone through once, for what earlier processes noted."""
        notes = self._notes.of(agent)
        if notes.versions is None:
            events = agent.session.of_type(SEEN) if agent else ()
            notes.versions = {event.data["path"]: event.data["version"] for event in events}
        return notes.versions

    async def note(self, agent: AgentView | None, path: str, version: str) -> None:
        versions = self.by(agent)
        if versions.get(path) != version:
            versions[path] = version
            if agent:
                await agent.session.append(SEEN, {"path": path, "version": version})
