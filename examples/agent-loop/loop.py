"""A whole agent, which runs inside the sandbox: the model asks for commands until it has an answer."""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

MAX_TURNS = 30
SHELL_TOOL = {
    "name": "shell",
    "description": "Run a bash command as root, on a disposable machine.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def ask_model(messages: list[Any]) -> Any:
    body = {"model": os.environ["MODEL"], "max_tokens": 4096, "tools": [SHELL_TOOL], "messages": messages}
    # This is a placeholder, so the model can read it and learn nothing. The gateway puts the real key in.
    headers = {"x-api-key": os.environ["MODEL_KEY"], "anthropic-version": "2023-06-01"}
    request = urllib.request.Request(f"https://{os.environ['MODEL_HOST']}/v1/messages", json.dumps(body).encode())
    for name, value in {**headers, "content-type": "application/json"}.items():
        request.add_header(name, value)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["content"]


def use_tool(call: Any) -> Any:
    command = call["input"]["command"]
    print(f"$ {command}", file=sys.stderr)
    done = subprocess.run(["timeout", "300", "bash", "-c", command], capture_output=True, text=True, errors="replace")
    output = (done.stdout + done.stderr)[-20_000:]
    return {"type": "tool_result", "tool_use_id": call["id"], "content": f"{output}[exit code {done.returncode}]"}


def main() -> None:
    messages: list[Any] = [{"role": "user", "content": sys.argv[1]}]
    for _ in range(MAX_TURNS):
        blocks = ask_model(messages)
        results = [use_tool(block) for block in blocks if block["type"] == "tool_use"]
        if not results:
            print("".join(block.get("text", "") for block in blocks))
            return
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    sys.exit(f"no answer after {MAX_TURNS} turns")


if __name__ == "__main__":
    main()
