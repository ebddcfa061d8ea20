"""From the path that a model wrote to a place that it may see, inside the root."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Literal

import attrs

from dsh_host import AbortError, JsonValue, PathSubject, ToolError, ToolExecution, did_you_mean
from dsh_host_fs.engine.tree import Tree
from dsh_host_fs.output import quoted

_MAX_PATH_LENGTH = 4096
_MAX_NEAR_CANDIDATES = 5000
_CODES: dict[int | None, str] = {
    errno.ENOENT: "NOT_FOUND",
    errno.ENOTDIR: "NOT_FOUND",
    errno.EACCES: "PERMISSION_DENIED",
    errno.EPERM: "PERMISSION_DENIED",
    errno.EROFS: "PERMISSION_DENIED",
    errno.ENOSPC: "NO_SPACE",
    errno.EDQUOT: "NO_SPACE",
    errno.EFBIG: "NO_SPACE",
    errno.ENAMETOOLONG: "INVALID_PATH",
}


@attrs.frozen
class Place:
    """A regular file or a folder. `path` is relative to the root, which is "."."""

    tree: Tree
    path: str
    is_folder: bool


@attrs.frozen
class Workspace:
    """The root, resolved."""

    root: Path

    def subjects(self, arguments: JsonValue, access: Literal["read", "write"] = "read") -> list[PathSubject]:
        """Where the argument `path` leads; nowhere if it is not a path at all."""
        path = arguments["path"]
        if len(path) > _MAX_PATH_LENGTH:
            return []
        if path.partition("/")[0] == "~":  # or `write` would make a folder that is perilous to remove
            path = os.path.expanduser("~") + path[1:]
        try:
            return [PathSubject(Path(os.path.realpath(self.root / path)), self.root, access)]
        except ValueError:
            return []

    def judged_path(self, execution: ToolExecution) -> str:
        """Not resolved again: what policy judged is what is opened, even if a link has changed since."""
        match execution.subjects:
            case [PathSubject(path=resolved)] if resolved.is_relative_to(self.root):
                return str(resolved.relative_to(self.root))
            case []:
                raise ToolError(
                    f"path must be text of at most {_MAX_PATH_LENGTH} characters, with no NUL", "INVALID_PATH"
                )
            case _:
                raise ToolError(
                    f"{quoted(execution.arguments.get('path', '.'))} is outside the workspace", "OUTSIDE_ROOT"
                )

    def view(self, context: ToolExecution) -> View:
        return View(self, context)


@contextmanager
def explained(verb: str, path: str) -> Iterator[None]:
    """An `OSError` in the block becomes a `ToolError` about `path`."""
    try:
        yield
    except OSError as error:
        code = _CODES.get(error.errno, "IO_ERROR")
        raise ToolError(f"cannot {verb} {quoted(path)}: {error.strerror}", code) from None


class View:
    """The workspace as one call may see it."""

    def __init__(self, workspace: Workspace, context: ToolExecution) -> None:
        self.root = workspace.root
        self.context = context
        self.hides = context.hides_paths
        self._workspace = workspace
        self._prefix = os.path.join(self.root, "")
        self._hidden_folders: dict[str, bool] = {}

    def check_signal(self) -> None:
        if self.context.signal.aborted:
            raise AbortError

    @contextmanager
    def visit(self) -> Iterator[Place]:
        """The call's place, to read."""
        path = self.visible_path()
        with explained("read", path), Tree(str(self.root)) as tree:
            if self.hides:
                self.check_spelling(tree, path)
            yield self.place(tree, path)

    def visible(self, paths: list[str]) -> Iterator[str]:
        return filterfalse(self._hidden, paths) if self.hides else iter(paths)

    def leads_to_visible_file(self, link: str) -> bool:
        self.check_signal()
        target = os.path.realpath(self._prefix + link)
        inside = target.startswith(self._prefix)
        return inside and os.path.isfile(target) and any(self.visible([target[len(self._prefix) :]]))

    def visible_path(self) -> str:
        path = self._workspace.judged_path(self.context)
        if not any(self.visible([path])):
            asked = self.context.arguments.get("path", ".")
            raise ToolError(f"{quoted(asked)} is hidden by policy", "PATH_HIDDEN")
        return path

    def check_spelling(self, tree: Tree, path: str) -> None:
        """Where names ignore case, as on macOS, ".ENV" would otherwise get past a rule for ".env"."""
        with suppress(FileNotFoundError):
            for folder, name in steps(path):
                tree.status(folder + name)
                if name != "." and name not in os.listdir(tree.folder(folder)):
                    raise self._not_found(tree, path)

    def place(self, tree: Tree, path: str) -> Place:
        try:
            mode = tree.status(path).st_mode
        except FileNotFoundError:
            raise self._not_found(tree, path) from None
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            kind = (
                "a link that loops or has just changed" if stat.S_ISLNK(mode) else "a pipe, socket or device"
            )
            raise ToolError(f"{quoted(path)} is {kind}, not a regular file", "NOT_A_FILE")
        return Place(tree, path, stat.S_ISDIR(mode))

    def _hidden(self, path: str) -> bool:
        self.check_signal()
        return self._hidden_folder(path.rpartition("/")[0]) or self.context.path_hidden(self._prefix + path)

    def _hidden_folder(self, folder: str) -> bool:
        known = self._hidden_folders
        unknown = []
        while folder not in known:
            unknown.append(folder)
            if not folder:
                break
            folder = folder.rpartition("/")[0]
        hidden = known.get(folder, False)
        for folder in reversed(unknown):
            hidden = known[folder] = hidden or self.context.path_hidden(self._prefix + folder)
        return hidden

    def _not_found(self, tree: Tree, path: str) -> ToolError:
        return ToolError(f"{quoted(path)} does not exist{self._near_names(tree, path)}", "NOT_FOUND")

    def _near_names(self, tree: Tree, path: str) -> str:
        """A question about the first name in `path` that does not exist."""
        for folder, name in steps(path):
            with os.scandir(tree.folder(folder)) as entries:
                is_link = {entry.name: entry.is_symlink() for entry in entries}
            if name not in is_link:
                paths = [folder + other for other in sorted(is_link) if not is_link[other]]
                names = [other[len(folder) :] for other in self.visible(paths[:_MAX_NEAR_CANDIDATES])]
                if question := did_you_mean(name, names):
                    return f"; in {quoted(folder)}, {question}" if folder else f"; {question}"
                break
        return ""


def steps(path: str) -> Iterator[tuple[str, str]]:
    """Each name in `path`, after the folder that holds it."""
    folder = ""
    for name in path.split("/"):
        yield folder, name
        folder += name + "/"
