"""A scripted model provider that streams as Claude Code and Codex expect: Anthropic's messages, OpenAI's responses."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from support.model_server import HANG, Refusal, Request, Use

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


class StreamingServer:
    """Each reply is a text, a `Use`, a list of those, a `Refusal`, `HANG`, or a function of the request that gives one.

    A list may also hold an `Event`, at which the stream waits.
    """

    def __init__(self, listener):
        self.requests, self.replies, self.default = [], [], "All is well."
        self._closing = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                protocol = PROTOCOLS.get(self.path.partition("?")[0])
                if protocol is None:
                    return self.send_error(404)
                key = self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")
                request = Request(self.path, key, json.loads(body))
                outer.requests.append(request)
                reply = outer.replies.pop(0) if outer.replies else outer.default
                reply = reply(request) if callable(reply) else reply
                with suppress(ConnectionError):
                    if reply is HANG:
                        outer._closing.wait()
                    elif isinstance(reply, Refusal):
                        self.refuse(reply)
                    else:
                        self.stream(protocol(request, reply if isinstance(reply, list) else [reply]))
                return None

            def refuse(self, refusal):
                error = {"message": refusal.message, "code": refusal.code, "type": refusal.code}
                self.begin(refusal.status, {"content-type": "application/json", **refusal.headers})
                self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

            def stream(self, events):
                self.begin(200, {"content-type": "text/event-stream"})
                for kind, data in events:
                    self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

            def begin(self, status, headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = listener
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


def text_of(request):
    """Every string in what the model was sent, apart from its tools."""

    def strings(value):
        if isinstance(value, str):
            return [value]
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        return [text for item in inner for text in strings(item)]

    return "\n".join(strings({key: value for key, value in request.body.items() if key != "tools"}))


def _awaited(parts):
    for part in parts:
        if isinstance(part, threading.Event):
            part.wait(120)
        else:
            yield part


def _anthropic_events(request, parts):
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": request.body["model"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    yield "message_start", {"message": message | {"content": [], "stop_reason": None, "usage": usage}}
    for index, part in enumerate(_awaited(parts)):
        if isinstance(part, Use):
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": part.json}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    stop_reason = "tool_use" if any(isinstance(part, Use) for part in parts) else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def _openai_events(request, parts):
    response = {"id": f"resp_{uuid4().hex}"}
    yield "response.created", {"response": response}
    for part in _awaited(parts):
        if isinstance(part, Use):
            # An MCP server's tool is written NAMESPACE.NAME.
            namespace, _, name = part.name.rpartition(".")
            item = {"type": "function_call", "call_id": part.id, "name": name, "arguments": part.json}
            item |= {"namespace": namespace} if namespace else {}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": part}]}
        yield "response.output_item.done", {"item": item | {"id": f"item_{uuid4().hex}"}}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    yield "response.completed", {"response": response | {"usage": usage}}


PROTOCOLS = {"/v1/messages": _anthropic_events, "/v1/responses": _openai_events}
