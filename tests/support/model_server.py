"""A scripted model provider on loopback, which speaks OpenAI's two protocols and Anthropic's."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
HANG = object()


@dataclass
class Refusal:
    status: int
    message: str = "no"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    key: str
    body: dict


class ModelServer:
    """Each reply is a text, a `Refusal`, `HANG`, or a function of the request that gives one."""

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
                else:
                    self.answer(200, _completion(request, reply, outer.finish_reason), {})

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


def _completion(request, text, finish_reason):
    common = {"id": "reply-1", "model": request.body["model"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    if "/messages" in request.path:
        content = [{"type": "text", "text": text}]
        return common | {
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }
    if "/responses" in request.path:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output = [{"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": content}]
        return common | {"object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage}
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 18}
    return common | {"object": "chat.completion", "provider": "mock", "created": 1, "choices": [choice], "usage": usage}
