"""What `write` and `edit` share: who may change a file, and when."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import anyio.to_thread
import attrs

from dsh_host import Host, ToolError, ToolExecution
from dsh_host_fs.engine.tree import Tree
from dsh_host_fs.output import File, quoted, too_large
from dsh_host_fs.protection import why_protected
from dsh_host_fs.saving import locked_folder, new_folders, save
from dsh_host_fs.settings import FsSettings
from dsh_host_fs.versions import Seen, stamp, version_of
from dsh_host_fs.workspace import View, Workspace, explained

type Reviser[T] = Callable[[str, bytes | None], tuple[bytes, T]]
"""From a path and its content, or None if there is no file yet, to the new content and what to say of it."""


@attrs.frozen
class Editor:
    workspace: Workspace
    settings: FsSettings
    host: Host
    seen: Seen

    def target(self, execution: ToolExecution) -> str:
        """The path that the call would change, unless no approval could let it."""
        asked, root = execution.arguments["path"], self.workspace.root
        path = self.workspace.judged_path(execution)
        if reason := why_protected(root / path, root, self.host.protected_paths):
            raise ToolError(f"{quoted(asked)} is protected: {reason}", "PATH_PROTECTED")
        if path == "." or asked.endswith(("/", "/.")):
            raise ToolError(f"{quoted(asked)} names a folder, not a file", "IS_A_FOLDER")
        return path

    async def change[T](self, execution: ToolExecution, revise: Reviser[T], *, whole: bool) -> tuple[File, T]:
        """Revise the call's file. `whole` content may make a file, but replaces only one that was read."""
        versions = self.seen.by(execution.agent)
        work = partial(self._change, execution, revise, versions, whole)
        # A change that lands as the call is aborted is still this agent's own.
        with anyio.CancelScope(shield=True):
            file, report = await anyio.to_thread.run_sync(work)
            if whole or file["path"] in versions:
                await self.seen.note(execution.agent, file["path"], file["version"])
        return file, report

    def _change[T](
        self, execution: ToolExecution, revise: Reviser[T], versions: Mapping[str, str], whole: bool
    ) -> tuple[File, T]:
        view = self.workspace.view(execution)
        view.visible_path()
        path = self.target(execution)
        with explained("write", path), Tree(str(view.root)) as tree, ExitStack() as stack:
            view.check_spelling(tree, path)
            if whole:
                stack.enter_context(new_folders(tree, path))
            else:
                view.place(tree, path)  # a missing folder gets near names too
            folder = stack.enter_context(locked_folder(tree, path, view.check_signal))
            found = _stamp_at(tree, path)
            original = before = None
            if found or not whole:
                original = self._open(view, tree, path)
                stack.callback(os.close, original)
                before = self._content(original, path)
                self._check_seen(path, before, versions.get(path), whole)
            after, report = revise(path, before)
            if len(after) > self.settings.max_file_bytes:
                raise too_large("the new content", len(after), self.settings, "max_file_bytes")
            if after != before:
                unchanged = partial(_check_unchanged, view.check_signal, tree, path, found)
                save(folder, os.path.basename(path), after, original, unchanged)
        return File(path=path, size=len(after), version=version_of(after)), report

    def _open(self, view: View, tree: Tree, path: str) -> int:
        if view.place(tree, path).is_folder:
            raise ToolError(f"{quoted(path)} is a folder, not a file", "IS_A_FOLDER")
        # Replacing a file needs no leave from the file itself, so ask.
        if not (tree.status(path).st_mode & 0o222 and os.access(view.root / path, os.W_OK)):
            raise ToolError(f"{quoted(path)} is read-only", "PERMISSION_DENIED")
        return tree.open(path)[0]

    def _content(self, descriptor: int, path: str) -> bytes:
        with open(descriptor, "rb", closefd=False) as file:
            content = file.read(self.settings.max_file_bytes + 1)
        if len(content) > self.settings.max_file_bytes:
            raise too_large(quoted(path), os.fstat(descriptor).st_size, self.settings, "max_file_bytes")
        return content

    def _check_seen(self, path: str, content: bytes, seen: str | None, whole: bool) -> None:
        if seen is not None and seen != version_of(content):
            raise _changed(path, "since you read it")
        if seen is None and whole and content and not self.settings.overwrite_unread:
            raise ToolError(
                f"{quoted(path)} already exists, and you have not read it; read it first, or use edit",
                "NOT_READ",
            )


def _stamp_at(tree: Tree, path: str) -> str | None:
    try:
        return stamp(tree.status(path))
    except FileNotFoundError:
        return None


def _check_unchanged(check_signal: Callable[[], None], tree: Tree, path: str, found: str | None) -> None:
    """Other programs know nothing of our lock."""
    check_signal()
    if _stamp_at(tree, path) != found:
        raise _changed(path, "during this call")


def _changed(path: str, when: str) -> ToolError:
    return ToolError(
        f"{quoted(path)} has changed {when}, so nothing was written; read it again", "FILE_CHANGED"
    )
