"""From the path that a model wrote to a place that it may see, inside the root."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from dsh_host import AbortError, JsonValue, PathSubject, ToolError, ToolRunContext, did_you_mean
from dsh_host_fs.engine.tree import Tree
from dsh_host_fs.output import quoted

_MAX_PATH_LENGTH = 4096
_MAX_NEAR_CANDIDATES = 5000
_CODES: dict[int | None, str] = {
    errno.ENOENT: "NOT_FOUND",
    errno.ENOTDIR: "NOT_FOUND",
    errno.EACCES: "PERMISSION_DENIED",
    errno.EPERM: "PERMISSION_DENIED",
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

    def subjects(self, arguments: JsonValue) -> list[PathSubject]:
        """Where the argument `path` leads; nowhere if it is not a path at all."""
        path = arguments["path"]
        if len(path) > _MAX_PATH_LENGTH:
            return []
        try:
            return [PathSubject(Path(os.path.realpath(self.root / path)), self.root)]
        except ValueError:
            return []

    def view(self, context: ToolRunContext) -> View:
        return View(self.root, context)


class View:
    """The workspace as one call may see it."""

    def __init__(self, root: Path, context: ToolRunContext) -> None:
        self.root = root
        self.context = context
        self._hides = context.hides_paths
        self._prefix = os.path.join(root, "")
        self._hidden_folders: dict[str, bool] = {}

    def check_signal(self) -> None:
        if self.context.signal.aborted:
            raise AbortError

    @contextmanager
    def visit(self, asked: str) -> Iterator[Place]:
        """The call's place. An `OSError` in the block becomes a `ToolError` about it."""
        path = self._subject(asked)
        try:
            with Tree(str(self.root)) as tree:
                try:
                    yield self._place(tree, path)
                except FileNotFoundError:
                    near = self._near_names(tree, path)
                    raise ToolError(f"{quoted(path)} does not exist{near}", "NOT_FOUND") from None
        except OSError as error:
            code = _CODES.get(error.errno, "IO_ERROR")
            raise ToolError(f"cannot read {quoted(path)}: {error.strerror}", code) from None

    def visible(self, paths: list[str]) -> list[str]:
        return [path for path in paths if not self._hidden(path)] if self._hides else paths

    def leads_to_visible_file(self, link: str) -> bool:
        self.check_signal()
        target = os.path.realpath(self._prefix + link)
        inside = target.startswith(self._prefix)
        return inside and os.path.isfile(target) and bool(self.visible([target[len(self._prefix) :]]))

    def _subject(self, asked: str) -> str:
        # Not resolved again: what policy judged is what is opened, even if a link has changed since.
        match self.context.subjects:
            case [PathSubject(path=resolved)] if resolved.is_relative_to(self.root):
                path = str(resolved.relative_to(self.root))
            case []:
                raise ToolError(
                    f"path must be text of at most {_MAX_PATH_LENGTH} characters, with no NUL", "INVALID_PATH"
                )
            case _:
                raise ToolError(f"{quoted(asked)} is outside the workspace", "OUTSIDE_ROOT")
        if not self.visible([path]):
            raise ToolError(f"{quoted(asked)} is hidden by policy", "PATH_HIDDEN")
        return path

    def _place(self, tree: Tree, path: str) -> Place:
        mode = tree.status(path).st_mode
        if self._hides and path != ".":
            # Where names ignore case, as on macOS, ".ENV" would otherwise open a hidden ".env".
            for folder, name in _steps(path):
                if name not in os.listdir(tree.folder(folder)):
                    raise FileNotFoundError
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

    def _near_names(self, tree: Tree, path: str) -> str:
        """A question about the first name in `path` that does not exist."""
        for folder, name in _steps(path):
            with os.scandir(tree.folder(folder)) as entries:
                is_link = {entry.name: entry.is_symlink() for entry in entries}
            if name not in is_link:
                paths = [folder + other for other in sorted(is_link) if not is_link[other]]
                names = [other[len(folder) :] for other in self.visible(paths[:_MAX_NEAR_CANDIDATES])]
                if question := did_you_mean(name, names):
                    return f"; in {quoted(folder)}, {question}" if folder else f"; {question}"
                break
        return ""


def _steps(path: str) -> Iterator[tuple[str, str]]:
    """Each name in `path`, after the folder that holds it."""
    folder = ""
    for name in path.split("/"):
        yield folder, name
        folder += name + "/"
