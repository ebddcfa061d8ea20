"""Keeps an oversized result whole on disk, and shows the model its head and tail."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import attrs

from dsh_host import (
    Accept,
    ContentBlock,
    Image,
    Next,
    PluginContext,
    PostToolDecision,
    PtcDispatchLog,
    Text,
    ToolExecution,
    ToolExecutionResult,
    hookimpl,
)
from dsh_host_spill.tokens import characters_in, tokens_in
lazy from dsh_host_spill.spiller import Spiller


@attrs.frozen(kw_only=True)
class SpillSettings:
    max_inline_tokens: int = attrs.field(default=12_500, validator=attrs.validators.ge(0))
    directory: str | None = None
    max_disk_bytes: int = attrs.field(default=256 * 1024 * 1024, validator=attrs.validators.ge(1))
    exclude: Sequence[str] = ("read",)
    always_offer: bool = False


@hookimpl
async def host_setup(context: PluginContext) -> None:
    settings = context.settings(SpillSettings)
    listeners = _Listeners(context, settings)
    if settings.directory is not None or settings.always_offer:
        await listeners.get_spiller().open()
    await context.use(listeners)


class _Listeners:
    def __init__(self, context: PluginContext, settings: SpillSettings) -> None:
        self._context = context
        self._settings = settings
        self._longest_text = characters_in(settings.max_inline_tokens)
        self._spiller: Spiller | None = None
        context.on_close(lambda: self._spiller and self._spiller.aclose())

    def get_spiller(self) -> Spiller:
        """Most hosts never spill, so they never import or build it."""
        if self._spiller is None:
            self._spiller = Spiller(self._context, self._settings)
        return self._spiller

    @hookimpl(tryfirst=True)
    async def tools_post_execute(
        self, execution: ToolExecution, result: ToolExecutionResult, call_next: Next[PostToolDecision]
    ) -> PostToolDecision:
        decision = await call_next()
        if not isinstance(decision, Accept):
            return decision
        content = decision.content
        if decision.replaces_value:
            if content is not None or result.is_error:
                return decision  # the host refuses it, and says why
            content = execution.render(decision.value) if decision.rendered is None else decision.rendered
        elif content is None:
            content = result.content
            if (
                len(content) == 1
                and type(only := content[0]) is Text
                and len(only.text) <= self._longest_text
            ):
                return decision  # most calls
        if not self._is_oversized(content) or not self._reaches_model(execution, content):
            return decision
        shown = await self.get_spiller().shorten(execution, execution.name, content)
        if shown is None:
            return decision
        if decision.replaces_value:
            return attrs.evolve(decision, rendered=shown)
        return attrs.evolve(decision, content=shown)

    @hookimpl(tryfirst=True)
    async def tools_ptc_dispatch_log(
        self, dispatch: PtcDispatchLog, call_next: Next[Sequence[ContentBlock]]
    ) -> Sequence[ContentBlock]:
        content = await call_next()
        if not self._is_oversized(content):
            return content
        return await self.get_spiller().shorten(dispatch.execution, dispatch.name, content) or content

    def _is_oversized(self, content: Sequence[ContentBlock]) -> bool:
        if not isinstance(content, (list, tuple)):
            return False  # the host refuses it, and says why
        pieces = [block.text if isinstance(block, Text) else block for block in content]
        measurable = [piece for piece in pieces if isinstance(piece, (str, Image))]
        return len(measurable) == len(pieces) and tokens_in(*measurable) > self._settings.max_inline_tokens

    def _reaches_model(self, execution: ToolExecution, content: Sequence[ContentBlock]) -> bool:
        """A nested call answers a program, which needs it all. Only its images are passed on."""
        if any(fnmatchcase(execution.name, pattern) for pattern in self._settings.exclude):
            return False
        return execution.parent is None or any(isinstance(block, Image) for block in content)
