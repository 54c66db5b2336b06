"""From a kernel's messages to the lines that E2B's SDKs read."""

import time
from typing import Any

Event = dict[str, Any]

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}


def error_event(name: str, value: str, traceback: list[str]) -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": "\n".join(traceback)}


def result_event(forms: dict[str, Any], *, is_main: bool) -> Event:
    event = {FIELDS[kind]: form for kind, form in forms.items() if kind in FIELDS}
    # The SDKs' users expect a string itself, not its repr.
    text = event.get("text", "")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    extra = {kind: form for kind, form in forms.items() if kind not in FIELDS}
    return {"type": "result", "is_main_result": is_main, **event, "extra": extra}


def event_of(kind: str, content: dict[str, Any]) -> Event | None:
    match kind:
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "execute_result" | "display_data":
            return result_event(content["data"], is_main=kind == "execute_result")
        case "error":
            return error_event(content["ename"], content["evalue"], content["traceback"])
    return None
