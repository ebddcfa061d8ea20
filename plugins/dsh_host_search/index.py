"""BM25 over the words of some tools."""

import re
from collections.abc import Iterator, Sequence

import tantivy
from tantivy import Filter, Occur, Query

from dsh_host import JsonValue, ToolDefinition

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SMALLEST_HEAP = 15_000_000


class Index:
    """Never changes. Building one takes milliseconds, so do that in a thread."""

    def __init__(self, tools: Sequence[ToolDefinition]) -> None:
        self._tools = tools
        self._analyzer = _english()
        fields = tantivy.SchemaBuilder()
        fields.add_unsigned_field("place", stored=True)
        fields.add_text_field("words", tokenizer_name="english", index_option="freq")
        self._schema = fields.build()
        index = tantivy.Index(self._schema)
        index.config_reader("manual")
        index.register_tokenizer("english", self._analyzer)
        with index.writer(_SMALLEST_HEAP, num_threads=1) as writer:
            for place, tool in enumerate(tools):
                document = tantivy.Document(words=_split_humps(" ".join(_texts(tool))))
                document.add_unsigned("place", place)
                writer.add_document(document)
        index.reload()
        self._searcher = index.searcher()

    def search(self, query: str, limit: int) -> list[ToolDefinition]:
        """The best matches first, after a tool of exactly this name. The query has no syntax."""
        terms = dict.fromkeys(self._analyzer.analyze(_split_humps(query)))
        any_term = Query.boolean_query(
            [(Occur.Should, Query.term_query(self._schema, "words", term, "freq")) for term in terms]
        )
        hits = self._searcher.search(any_term, limit).hits
        ranked = [self._tools[self._searcher.doc(address)["place"][0]] for _, address in hits]
        named = [tool for tool in self._tools if tool.name == query.strip()]
        return list(dict.fromkeys(named + ranked))[:limit]


def _english() -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in (
        Filter.lowercase(),
        Filter.ascii_fold(),
        Filter.stopword("english"),
        Filter.stemmer("english"),
    ):
        builder = builder.filter(step)
    return builder.build()


def _split_humps(text: str) -> str:
    """The tokenizer splits at underscores and dots, but not at capitals. It takes only valid UTF-8."""
    return _CAMEL_HUMP.sub(" ", text).encode(errors="replace").decode()


def _texts(tool: ToolDefinition) -> Iterator[str]:
    """The name counts twice."""
    yield from (tool.name, tool.name, tool.description)
    yield from _schema_texts(tool.parameters)


def _schema_texts(schema: JsonValue) -> Iterator[str]:
    """Names of properties, descriptions and choices, at any depth."""
    if isinstance(schema, list):
        for member in schema:
            yield from _schema_texts(member)
    elif isinstance(schema, dict):
        for keyword, member in schema.items():
            match keyword, member:
                case "description", str():
                    yield member
                case "enum", list():
                    yield from (choice for choice in member if isinstance(choice, str))
                case "properties", dict():
                    yield from member
                    yield from _schema_texts(list(member.values()))
                case _:
                    yield from _schema_texts(member)
