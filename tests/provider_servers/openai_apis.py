"""OpenAI's Chat Completions and Responses."""

import json

lazy import openai

from provider_servers.rules import (
    check_parameters,
    check_strict,
    require,
    require_keys,
    require_name,
    require_unique,
    subschemas,
)


def _text(arguments):
    return json.dumps(arguments) if isinstance(arguments, dict) else arguments


def _check_function(function):
    require_name(function["name"])
    schema = function["parameters"]
    check_parameters(schema)
    if function.get("strict"):
        check_strict(schema, ("allOf", "oneOf", "not", "if", "then", "else", "default", "prefixItems"))
        for each in subschemas(schema):
            everything = set(each.get("properties", ())) == set(each.get("required", ()))
            require(everything, "strict: every property must be required")
            require("$ref" not in each or len(each) == 1, "strict: $ref cannot have keywords")
            require(each.get("format") != "uri", "strict: uri is not a valid format")


def _check_parts(content, types):
    if not isinstance(content, str):
        require(content and all(part["type"] in types for part in content), f"content must be one of {types}")


class _OpenAI:
    def environment(self, url):
        return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "test"}

    def client(self, url):
        return openai.OpenAI(base_url=f"{url}/v1", api_key="test", max_retries=0)

    def error(self, message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def user(self, text):
        return {"role": "user", "content": text}


class OpenAIChat(_OpenAI):
    name = "openai-chat"
    path = "/v1/chat/completions"

    def ask(self, client, messages, tools, system):
        messages = [{"role": "system", "content": system}, *messages] if system else messages
        return client.chat.completions.create(model="test", messages=messages, tools=tools or openai.omit)

    def calling(self, *calls):
        """A response with these calls, each an id, a name and arguments."""
        entries = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            for id, name, arguments in calls
        ]
        return self._response({"content": None, "tool_calls": entries}, "tool_calls")

    def saying(self, text):
        return self._response({"content": text}, "stop")

    def _response(self, fields, reason):
        message = {"role": "assistant", "refusal": None, "annotations": [], **fields}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": "test",
            "choices": choices,
        }

    def tools_in(self, tools):
        """Each declared tool's name and parameters."""
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}

    def results_in(self, messages):
        """Each result's id and content."""
        return [(each["tool_call_id"], each["content"]) for each in messages if each["role"] == "tool"]

    def check(self, body, sent):
        for tool in body.get("tools", ()):
            require_keys(tool, ("type", "function"))
            require_keys(tool["function"], ("name", "parameters"), ("description", "strict"))
            _check_function(tool["function"])
        require_unique([tool["function"]["name"] for tool in body.get("tools", ())], "tool names")
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require_keys(message, ("role", "tool_call_id", "content"))
                require(message["tool_call_id"] in waiting, "a tool message must answer a preceding call")
                waiting.remove(message["tool_call_id"])
                _check_parts(message["content"], ("text",))
                continue
            require(not waiting, f"no result for the calls {waiting}")
            if message["role"] == "assistant":
                waiting = self._check_turn(message)
            else:
                _check_parts(message["content"], ("text", "image_url", "input_audio", "file"))
        require(not waiting, f"no result for the calls {waiting}")

    def _check_turn(self, message):
        optional = ("content", "tool_calls", "refusal", "annotations", "audio", "function_call", "name")
        require_keys(message, ("role",), optional)
        calls = message.get("tool_calls")
        require(calls != [], "tool_calls must not be an empty array")
        require(calls or message.get("audio") or message.get("content") is not None, "content is null")
        for call in calls or ():
            body, text_key = call[call["type"]], "input" if call["type"] == "custom" else "arguments"
            require_keys(body, ("name", text_key))
            require_name(body["name"])
            require(isinstance(body[text_key], str), f"{text_key} must be a string")
        ids = [call["id"] for call in calls or ()]
        require_unique(ids, "call ids")
        return ids


class OpenAIResponses(_OpenAI):
    name = "openai-responses"
    path = "/v1/responses"

    def ask(self, client, messages, tools, system):
        return client.responses.create(model="test", input=messages, tools=tools, instructions=system or None)

    def calling(self, *calls):
        items = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": _text(arguments)}
            for id, name, arguments in calls
        ]
        reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
        return self._response([reasoning, *items])

    def saying(self, text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        return self._response([message | {"content": content}])

    def _response(self, output):
        return {"id": "resp_1", "object": "response", "status": "completed", "error": None, "output": output}

    def tools_in(self, tools):
        return {tool["name"]: tool["parameters"] for tool in tools}

    def results_in(self, messages):
        return [(each["call_id"], each["output"]) for each in messages if "output" in each]

    def check(self, body, sent):
        for tool in body.get("tools", ()):
            require_keys(tool, ("type", "name", "parameters", "strict"), ("description", "output_schema"))
            _check_function(tool)
        require_unique([tool["name"] for tool in body.get("tools", ())], "tool names")
        items = [] if isinstance(body["input"], str) else body["input"]
        sealed = [each for reply in sent for each in reply["output"] if each["type"] == "reasoning"]
        calls, answers = [], []
        for item in items:
            kind = item.get("type", "message")
            require(item.get("status", "") is not None, "unknown parameter: status")
            if kind in ("function_call", "custom_tool_call"):
                text_key = "arguments" if kind == "function_call" else "input"
                require_keys(
                    item, ("type", "call_id", "name", text_key), ("id", "status", "caller", "namespace")
                )
                require_name(item["name"])
                require(isinstance(item[text_key], str), f"{text_key} must be a string")
                calls.append((f"{kind}_output", item["call_id"]))
            elif kind in ("function_call_output", "custom_tool_call_output"):
                require_keys(item, ("type", "call_id", "output"), ("id", "status", "caller"))
                require((kind, item["call_id"]) in calls, "a result must answer a preceding call")
                _check_parts(item["output"], ("input_text", "input_image", "input_file", "input_audio"))
                answers.append((kind, item["call_id"]))
            elif kind == "reasoning":
                known = [each["encrypted_content"] for each in sealed]
                require(item["encrypted_content"] in known, "the reasoning could not be verified")
            elif kind == "message" and item["role"] != "assistant":
                _check_parts(item["content"], ("input_text", "input_image", "input_file"))
            elif kind == "message" and not isinstance(item["content"], str):
                require(all("parsed" not in part for part in item["content"]), "unknown parameter: parsed")
        require_unique([id for _, id in calls], "call ids")
        require(sorted(calls) == sorted(answers), "no result for a call")
