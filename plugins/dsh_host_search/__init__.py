"""For hundreds of tools: shows the model one search tool, and admits what it finds."""

lazy from importlib.util import find_spec

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_search.finder import Finder, SearchSettings

__all__ = ["SearchSettings"]


@hookimpl
def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    if find_spec("tantivy") is None:
        raise ConfigError('it needs the search extra: pip install "dsh-host[search]"')
    finder = Finder(context, context.settings(SearchSettings))
    context.tools.register(finder.tool)
    context.tools.admit(finder.admits)
    context.prompt(finder.prompt)
