"""Gemini's generateContent."""

import base64

lazy from google import genai

from provider_servers.rules import check_parameters, require, require_keys, require_name, require_unique

SIGNATURE = b"\xfb\xff\xfe signed \x00"
"""Not UTF-8, and spelt differently in the two base64 alphabets."""


def _field(record, name):
    """The service takes each field in camelCase or in snake_case."""
    return record.get(name, record.get("".join(f"_{c.lower()}" if c.isupper() else c for c in name)))


def _all(name, content):
    return [found for part in content.get("parts", ()) if (found := _field(part, name)) is not None]


class GeminiGenerate:
    name = "gemini"
    path = ":generateContent"

    def environment(self, url):
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "test"}

    def client(self, url):
        return genai.Client(api_key="test", vertexai=False, http_options={"base_url": url})

    def ask(self, client, messages, tools, system):
        config = {"tools": tools, "system_instruction": system or None}
        return client.models.generate_content(model="test", contents=messages, config=config)

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def calling(self, *calls):
        parts = [
            {"functionCall": {"name": name, "args": args} | ({} if id is None else {"id": id})}
            for id, name, args in calls
        ]
        parts[0]["thoughtSignature"] = base64.b64encode(SIGNATURE).decode()
        return self._response(parts)

    def saying(self, text):
        return self._response([{"text": text}])

    def _response(self, parts):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}

    def tools_in(self, tools):
        declarations = [each for tool in tools for each in _field(tool, "functionDeclarations")]
        return {each["name"]: _field(each, "parametersJsonSchema") for each in declarations}

    def results_in(self, messages):
        responses = [each for message in messages for each in _all("functionResponse", message)]
        return [(each.get("id"), *each["response"].values()) for each in responses]

    def check(self, body, sent):
        declarations = [
            each for tool in body.get("tools", ()) for each in _field(tool, "functionDeclarations")
        ]
        for each in declarations:
            require_name(each["name"], r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")
            require("parameters" not in each, "parameters and parametersJsonSchema exclude each other")
            check_parameters(_field(each, "parametersJsonSchema"))
        require_unique([each["name"] for each in declarations], "tool names")
        contents = body["contents"]
        for before, content in zip([{}, *contents], [*contents, {}], strict=True):
            calls, responses = _all("functionCall", before), _all("functionResponse", content)
            require(len(responses) <= len(calls), "a result must answer a preceding call")
            require(len(responses) == len(calls), "no result for a call in the next turn")
            if calls:
                self._check_pair(before, content)
        for content in contents:
            require(content["role"] in ("user", "model"), "the role must be user or model")
            require(content.get("parts"), "a turn must have parts")
            require(all(part not in ({}, {"text": ""}) for part in content["parts"]), "a part must have data")

    def _check_pair(self, turn, answer):
        calls, responses = _all("functionCall", turn), _all("functionResponse", answer)
        require(len(answer["parts"]) == len(calls), "the turn after the calls may hold only their results")
        require_unique([call["id"] for call in calls if "id" in call], "call ids")
        first = next(part for part in turn["parts"] if _field(part, "functionCall"))
        signature = base64.urlsafe_b64decode(_standard_to_urlsafe(_field(first, "thoughtSignature") or ""))
        require(signature == SIGNATURE, "the first call lacks its thought signature")
        for call, response in zip(calls, responses, strict=True):
            require(call.get("name"), "the name of a call must not be empty")
            require_keys(response, ("name", "response"), ("id", "parts"))
            pair = (call.get("id"), call["name"]) == (response.get("id"), response["name"])
            require(pair, "a result must answer a preceding call, by its name and id")


def _standard_to_urlsafe(text):
    return text.replace("+", "-").replace("/", "_")
