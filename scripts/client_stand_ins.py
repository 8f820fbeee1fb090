"""What Claude Code talks to while it is recorded: a model that makes scripted calls, and an MCP server.

Run as a script, this is the MCP server. Its arguments name its tools, which do nothing.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

PROMPT = "scripted-session"


class ScriptedCall(NamedTuple):
    id: str
    tool: str
    given: dict[str, Any]


class ModelServer(ThreadingHTTPServer):
    """Each turn of the conversation that began with `PROMPT` gets the next of `calls`. As a proxy, it refuses all."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), MessagesHandler)
        self.calls: list[ScriptedCall] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class MessagesHandler(BaseHTTPRequestHandler):
    server: ModelServer

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.path.split("?")[0] != "/v1/messages":
            return self.refuse()
        block: dict[str, Any] = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": "done"}, "end_turn"
        if "tools" in body and PROMPT in json.dumps(body["messages"]) and self.server.calls:
            call = self.server.calls.pop(0)
            block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": {}}
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(call.given)}, "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant", "model": body["model"]}
        if not body.get("stream"):
            whole = {"content": [{"type": "text", "text": "done"}], "stop_reason": "end_turn", "usage": usage}
            return self.reply(200, "application/json", json.dumps(message | whole))
        events: list[dict[str, Any]] = [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        return self.reply(200, "text/event-stream", stream)

    def refuse(self) -> None:
        self.reply(404, "application/json", "{}")

    do_GET = do_HEAD = do_CONNECT = refuse  # noqa: N815 (the base class looks for these names)

    def reply(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        """The recorder prints its own lines."""


def serve_tools(names: list[str]) -> None:
    about = {"name": "stub", "version": "1"}
    tools = [{"name": name, "description": "stub", "inputSchema": {"type": "object"}} for name in names]
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "stub"}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = results.get(request["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)


if __name__ == "__main__":
    serve_tools(sys.argv[1:])
