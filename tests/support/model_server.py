"""A scripted model provider on loopback, which speaks OpenAI's two protocols and Anthropic's."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
CHAT_USAGE = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 18}
HANG, BREAK = object(), object()


@dataclass
class Refusal:
    status: int
    message: str = "no"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Use:
    """A call of a tool. Its arguments are a dict, or any text."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{uuid4().hex}")

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Request:
    path: str
    key: str
    body: dict

    # These three read OpenAI's chat protocol.

    def said(self, role):
        return [message["content"] for message in self.body["messages"] if message["role"] == role]

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", [])}


class ModelServer:
    """Each reply is a text, a `Use`, a list of those, a `Refusal`, `HANG`, or a function of the request that gives one.

    In a streamed answer, a list may also hold an `Event`, at which the stream waits, or end in `BREAK` or a `Refusal`.
    """

    def __init__(self):
        self.requests, self.replies, self.default = [], [], "All is well."
        self.finish_reason = "stop"
        self._closing = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                key = self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")
                request = Request(self.path, key, json.loads(self.rfile.read(int(self.headers["content-length"]))))
                outer.requests.append(request)
                reply = outer.replies.pop(0) if outer.replies else outer.default
                reply = reply(request) if callable(reply) else reply
                if reply is HANG:
                    outer._closing.wait()
                elif isinstance(reply, Refusal):
                    error = {"message": reply.message, "code": reply.code, "type": reply.code}
                    self.answer(reply.status, {"error": error}, reply.headers)
                elif request.body.get("stream"):
                    self.send_response(200)
                    self.send_header("content-type", "text/event-stream")
                    self.end_headers()
                    with suppress(ConnectionError):
                        for chunk in _chat_chunks(request, reply if isinstance(reply, list) else [reply]):
                            self.wfile.write(f"data: {chunk}\n\n".encode())
                else:
                    parts = reply if isinstance(reply, list) else [reply]
                    text, uses = (
                        "".join(p for p in parts if isinstance(p, str)),
                        [p for p in parts if isinstance(p, Use)],
                    )
                    self.answer(200, _completion(request, text, uses, outer.finish_reason), {})

            def answer(self, status, body, headers):
                data = json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + "/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


def _completion(request, text, uses, finish_reason):
    common = {"id": "reply-1", "model": request.body["model"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if "/messages" in request.path:
        content = [{"type": "text", "text": text}] if text or not uses else []
        content += [{"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments} for use in uses]
        return common | {
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "tool_use" if uses else "end_turn",
            "usage": usage,
        }
    if "/responses" in request.path:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output = [{"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": content}]
        output += [{"type": "function_call", "call_id": u.id, "name": u.name, "arguments": u.json} for u in uses]
        return common | {"object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage}
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    choice["message"] |= {"tool_calls": [_tool_call(use) for use in uses]} if uses else {}
    return common | {
        "object": "chat.completion",
        "provider": "mock",
        "created": 1,
        "choices": [choice],
        "usage": CHAT_USAGE,
    }


def _tool_call(use):
    return {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": use.json}}


def _chat_chunks(request, parts):
    common = {"id": "reply-1", "model": request.body["model"], "object": "chat.completion.chunk", "created": 1}
    for index, part in enumerate(parts):
        if isinstance(part, threading.Event):
            part.wait(120)
            continue
        if part is BREAK:
            return
        if isinstance(part, Refusal):
            yield json.dumps({"error": {"message": part.message, "code": part.status}})
            return
        delta = {"content": part} if isinstance(part, str) else {"tool_calls": [{"index": index, **_tool_call(part)}]}
        yield json.dumps(common | {"choices": [{"index": 0, "delta": delta}]})
    yield json.dumps(common | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": CHAT_USAGE})
    yield "[DONE]"
