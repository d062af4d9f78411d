"""An OpenAI-compatible model with one reply, for a machine with no network."""

import json
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        choice = {"index": 0, "delta": {"content": "The pump is fine."}, "finish_reason": "stop"}
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


TCPServer(("127.0.0.1", 8000), Model).serve_forever()
