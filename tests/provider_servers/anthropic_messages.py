"""Anthropic's Messages."""

lazy import anthropic

from provider_servers.rules import (
    check_parameters,
    check_strict,
    require,
    require_keys,
    require_name,
    require_unique,
    subschemas,
)

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def _blocks(message):
    content = message.get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _of_type(kind, message):
    return [block for block in _blocks(message) if block["type"] == kind]


class AnthropicMessages:
    name = "anthropic"
    path = "/v1/messages"

    def environment(self, url):
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "test"}

    def client(self, url):
        return anthropic.Anthropic(base_url=url, api_key="test", max_retries=0)

    def ask(self, client, messages, tools, system):
        system = system or anthropic.omit
        return client.messages.create(
            model="test", max_tokens=100, messages=messages, tools=tools, system=system
        )

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def user(self, text):
        return {"role": "user", "content": text}

    def calling(self, *calls):
        blocks = [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in calls]
        thinking = {"type": "thinking", "thinking": "A tool can do this.", "signature": "c2lnbmVk"}
        return self._response([thinking, *blocks], "tool_use")

    def saying(self, text):
        return self._response([{"type": "text", "text": text}], "end_turn")

    def _response(self, content, reason):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test", "content": content}
        return message | {"stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}

    def tools_in(self, tools):
        return {tool["name"]: tool["input_schema"] for tool in tools}

    def results_in(self, messages):
        blocks = [block for message in messages for block in _of_type("tool_result", message)]
        return [(block["tool_use_id"], block["content"]) for block in blocks]

    def check(self, body, sent):
        self._check_tools(body.get("tools", ()))
        messages = body["messages"]
        signed = [block for reply in sent for block in _of_type("thinking", reply)]
        require_unique([block["id"] for each in messages for block in _of_type("tool_use", each)], "call ids")
        for before, message in zip([{}, *messages], [*messages, {}], strict=True):
            calls = [block["id"] for block in _of_type("tool_use", before)]
            answers = [block["tool_use_id"] for block in _of_type("tool_result", message)]
            require(set(answers) <= set(calls), "a result must answer a preceding call")
            require(sorted(calls) == sorted(answers), "no result for a call in the next message")
            leading = _blocks(message)[: len(answers)]
            require(leading == _of_type("tool_result", message), "results must come before any text")
        for message in messages:
            require_keys(message, ("role", "content"))
            require(message["content"], "a message must have content")
            require(all(block in signed for block in _of_type("thinking", message)), "thinking was modified")
            for block in _blocks(message):
                self._check_block(block)

    def _check_block(self, block):
        match block["type"]:
            case "text":
                require_keys(block, ("type", "text"), ("citations", "cache_control"))
                require(block["text"].strip(), "text blocks must not be blank")
            case "image":
                require(block["source"]["media_type"] in _IMAGE_TYPES, "unsupported image type")
            case "document":
                require(block["source"]["media_type"] == "application/pdf", "unsupported document type")
            case "tool_use":
                require_keys(block, ("type", "id", "name", "input"), ("caller", "toolset_name"))
                require_name(block["name"])
                require(isinstance(block["input"], dict), "input must be an object")
                require(block.get("caller", {}) is not None, "caller must be an object")
            case "tool_result":
                require_keys(block, ("type", "tool_use_id"), ("content", "is_error", "toolset_name"))
                for inner in _blocks(block):
                    require(inner["type"] in ("text", "image", "document"), "unsupported block in a result")
                    self._check_block(inner)

    def _check_tools(self, tools):
        for tool in tools:
            require_keys(tool, ("name", "input_schema"), ("description", "strict"))
            require_name(tool["name"])
            check_parameters(tool["input_schema"])
        require_unique([tool["name"] for tool in tools], "tool names")
        strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
        require(len(strict) <= 20, "too many strict tools")
        for schema in strict:
            check_strict(schema, ("oneOf", "not", "minimum", "maximum", "minLength", "maxLength", "maxItems"))
        inner = [each for schema in strict for each in subschemas(schema)]
        require(all(each.get("minItems", 0) <= 1 for each in inner), "strict: minItems must be 0 or 1")
        optional = sum(len({*each.get("properties", ())} - {*each.get("required", ())}) for each in inner)
        require(optional <= 24, "too many optional parameters")
        unions = sum("anyOf" in each or isinstance(each.get("type"), list) for each in inner)
        require(unions <= 16, "too many union parameters")
