"""Mocks of three providers' model APIs, as sites for an Origin. Each streams its reply.

A prompt with `RUN [[command]]` in it gets a call of the agent's own shell tool. The tool's result gets DONE.
"""

import json
import re

DONE = "The mock model is done"


def _events(*events):
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{name}data: {json.dumps(event)}\n\n".encode()


def _stream(*events):
    return 200, {"Content-Type": "text/event-stream"}, _events(*events)


def _json(value, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


def _wanted_command(conversation, result_marker):
    """The command of the latest prompt, unless a tool's result follows that."""
    since_result = json.dumps(conversation).rpartition(result_marker)[2]
    commands = re.findall(r"RUN \[\[(.*?)]]", since_result)
    return json.loads(f'"{commands[-1]}"') if commands else None


def _in_halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def anthropic(request):
    if request.target.partition("?")[0] != "/v1/messages":
        return _json({"type": "error", "error": {"type": "not_found_error", "message": "not in the mock"}}, 404)
    body = json.loads(request.body)
    tool = next((tool["name"] for tool in body.get("tools", []) if tool["name"].lower() == "bash"), None)
    command = tool and _wanted_command(body["messages"], '"tool_result"')
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    message["usage"] = {"input_tokens": 10, "output_tokens": 1}
    if not body.get("stream"):
        return _json(message | {"content": [{"type": "text", "text": DONE}], "stop_reason": "end_turn"})
    if command:
        block = {"type": "tool_use", "id": f"toolu_{len(body['messages'])}", "name": tool, "input": {}}
        arguments = json.dumps({"command": command, "description": "Do as asked"})
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _in_halves(arguments)]
    else:
        block = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": half} for half in _in_halves(DONE)]
    ending = {"stop_reason": "tool_use" if command else "end_turn", "stop_sequence": None}
    return _stream(
        {"type": "message_start", "message": message | {"id": f"msg_{len(body['messages'])}"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    )


def _chat_completion(body):
    common = {"id": "chat_1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42}
    if not body.get("stream"):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": DONE}}
        return _json(common | {"object": "chat.completion", "choices": [choice], "usage": usage})
    common["object"] = "chat.completion.chunk"
    chunks = [common | {"choices": [{"index": 0, "delta": {"content": half}}]} for half in _in_halves(DONE)]
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append(common | {"choices": [], "usage": usage})
    return 200, {"Content-Type": "text/event-stream"}, iter([*_events(*chunks), b"data: [DONE]\n\n"])


def openai(request):
    if request.target == "/backend-api/wham/accounts/check":
        # With a login, Codex first asks which server its account is on.
        routing = dict.fromkeys(("workspace_backend_origin", "account_routing_override"), "NO_CONSTRAINT")
        return _json({"accounts": [{"id": request.headers["ChatGPT-Account-Id"], **routing}]})
    if request.method != "POST":
        # With 426, Codex gives up its WebSocket at once, and sends plain requests.
        return _json({"error": {"message": "not in the mock"}}, 426 if request.headers["Upgrade"] else 404)
    body = json.loads(request.body)
    if request.target == "/v1/chat/completions":
        return _chat_completion(body)
    command = _wanted_command(body["input"], '_call_output"')
    number = len(body["input"])
    if command:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": "exec_command"}
        item["arguments"] = json.dumps({"cmd": command, "yield_time_ms": 30000})
    else:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": DONE}]
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    return _stream(
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    )


def gemini(request):
    def reply(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    if ":countTokens" in request.target:
        return _json({"totalTokens": 10})
    if ":generateContent" in request.target:
        # The CLI first has a small model judge how hard the task is.
        verdict = {"complexity_reasoning": "easy", "complexity_score": 1, "reasoning": "easy", "model_choice": "flash"}
        return _json(reply({"text": json.dumps(verdict)}, finishReason="STOP"))
    if ":streamGenerateContent" not in request.target:
        return _json({"error": {"code": 404, "message": "not in the mock"}}, 404)
    if command := _wanted_command(json.loads(request.body)["contents"], '"functionResponse"'):
        call = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        return _stream(reply(call, finishReason="STOP"))
    first, second = _in_halves(DONE)
    return _stream(reply({"text": first}), reply({"text": second}, finishReason="STOP"))


SITES = {"api.anthropic.com": anthropic, "api.openai.com": openai, "generativelanguage.googleapis.com": gemini}
