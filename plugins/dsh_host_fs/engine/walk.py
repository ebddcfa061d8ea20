"""Listing the files under a folder, a slice at a time so that several processes can share the work."""

import os
from functools import lru_cache

from .globs import Glob
from .ignore import Sources, not_ignored, sources_in
from .tree import Tree

type Pending = list[tuple[str, Sources | None]]
"""Folders still to list, each with the ignore files above it, or None if those have yet to be found."""

_ENTRIES_PER_SLICE = 2000
_compiled = lru_cache(maxsize=16)(Glob)


def walk(
    root: str, start: str, pattern: str | None, pending: Pending
) -> tuple[list[str], list[str], list[str], Pending]:
    """The files and links that match, the folders that could not be read, and what is left to do."""
    glob = None if pattern is None else _compiled(pattern)
    files: list[str] = []
    links: list[str] = []
    unreadable: list[str] = []
    seen = 0
    with Tree(root) as tree:
        while pending and seen < _ENTRIES_PER_SLICE:
            folder, above = pending.pop()
            try:
                own_files, own_links, folders, markers = _entries(tree.folder(folder))
            except OSError:
                unreadable.append(folder)
                continue
            seen += 10 + len(own_files) + len(own_links)
            sources = sources_in(tree, folder, markers, _above(tree, folder) if above is None else above)
            way = folder[len(start) :]
            for names, found in (own_files, files), (own_links, links):
                if names and (chosen := glob.select(way, names) if glob else names):
                    found += [
                        folder + name for name in not_ignored(sources, folder, chosen, are_folders=False)
                    ]
            for name in not_ignored(sources, folder, folders, are_folders=True):
                if not glob or glob.may_match_in(f"{way}{name}/"):
                    pending.append((f"{folder}{name}/", sources))
    files.sort()
    return files, links, unreadable, pending


def _entries(descriptor: int) -> tuple[list[str], list[str], list[str], list[str]]:
    """A folder's files, links and folders, and which of `.git` and `.gitignore` it has."""
    files: list[str] = []
    links: list[str] = []
    folders: list[str] = []
    with os.scandir(descriptor) as entries:
        for entry in entries:
            if entry.is_symlink():
                links.append(entry.name)
            elif entry.is_file():
                files.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    markers = [".gitignore"] if ".gitignore" in files else []
    for names in files, links, folders:
        if ".git" in names:
            names.remove(".git")
            markers.append(".git")
    return files, links, folders, markers


def _above(tree: Tree, folder: str) -> Sources:
    sources: Sources = ()
    ancestor = ""
    for name in folder.split("/")[:-1]:
        sources = sources_in(tree, ancestor, os.listdir(tree.folder(ancestor)), sources)
        ancestor += name + "/"
    return sources
