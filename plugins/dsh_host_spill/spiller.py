"""Storing a result, and offering `read_spill` to those who have something to read."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from anyio import to_thread

from dsh_host import (
    AgentView,
    ClosedError,
    ConfigError,
    ContentBlock,
    Image,
    PluginContext,
    Text,
    ToolActivationContext,
    ToolDefinition,
    ToolExecution,
)
from dsh_host_spill.preview import Spill, as_blocks, merged
from dsh_host_spill.reader import read_spill_tool
from dsh_host_spill.store import Store
from dsh_host_spill.tokens import tokens_in

if TYPE_CHECKING:
    from dsh_host_spill import SpillSettings


class Spiller:
    def __init__(self, context: PluginContext, settings: SpillSettings) -> None:
        self._context = context
        self._settings = settings
        self._limit = settings.max_inline_tokens
        folder = None if settings.directory is None else context.resolve_path(settings.directory).resolve()
        self._store = Store(folder, settings.max_disk_bytes)
        self._reader = read_spill_tool(self._store, self._limit)
        self._offered = False
        with suppress(ClosedError):  # the plugin is closing, so `_offer` will refuse to store anything
            context.tools.hide_paths(self._store.contains)

    async def open(self) -> None:
        try:
            has_spills = await to_thread.run_sync(self._store.load)
        except OSError as error:
            raise ConfigError(f"cannot use the directory {error.filename}: {error.strerror}") from None
        if has_spills or self._settings.always_offer:
            self._offer()

    async def aclose(self) -> None:
        await to_thread.run_sync(self._store.close)

    async def shorten(
        self, execution: ToolExecution, tool: str, content: Sequence[ContentBlock]
    ) -> list[ContentBlock] | None:
        """What to show in place of `content`, or None to keep it."""
        agent = execution.agent
        if tool == self._reader.name and self._can_read(agent):
            return None
        texts_and_images = (
            b.text if isinstance(b, Text) else b for b in content if isinstance(b, (Text, Image))
        )
        # Redacted before it is cut, since half a secret would no longer be recognised.
        pieces = [execution.redact(p) if isinstance(p, str) else p for p in merged(texts_and_images, "\n")]
        if tokens_in(*pieces) <= self._limit:
            return as_blocks(pieces)
        spill = Spill(secrets.token_hex(8), pieces)
        try:
            self._offer()
            hint = partial(self._hint, spill.id, self._can_read(agent))
            if (shown := spill.preview(self._limit, hint)) is None:
                raise ValueError(f"max_inline_tokens = {self._limit} leaves no room for the notice")
            await to_thread.run_sync(lambda: self._store.save(agent, spill.files()))
        except (OSError, ValueError, ClosedError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            self._context.report(f"an oversized result was passed on whole: {reason}")
            return None
        return shown

    def _can_read(self, agent: AgentView | None) -> bool:
        return (agent or self._context).tools.get(self._reader.name) is self._reader

    def _hint(self, id: str, can_read: bool, offset: int) -> str:
        if not can_read:
            return "You have no tool to read it, so ask for less."
        call = f'read_spill(id="{id}", offset={offset})'
        if self._settings.directory is None:  # the next reply may go to another process
            return f"If you are offered read_spill, read on with {call}; if not, ask for less."
        return f"Read on with {call}."

    def _offer(self) -> None:
        """An admission rule, since a `when` condition would also stop calls that are made outside a step."""
        if self._offered:
            return
        tools = self._context.tools
        tools.register(self._reader)
        self._offered = True
        if not self._settings.always_offer:
            tools.admit(self._admits)

    def _admits(self, definition: ToolDefinition, step: ToolActivationContext) -> bool:
        return definition is not self._reader or self._store.holds_any(step.agent)
