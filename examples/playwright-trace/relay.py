"""A Chat Completions server on loopback: it writes N.request.txt, and serves N.reply.txt once that exists.

Usage: relay.py FOLDER PORT
"""

import itertools
import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

folder, port = Path(sys.argv[1]), int(sys.argv[2])
folder.mkdir(exist_ok=True)
numbers = itertools.count(len(list(folder.glob("*.request.txt"))) + 1)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        parts = [f"[{message['role']}]\n{message['content']}" for message in body["messages"]]
        request = "\n\n".join([*parts, f"[format]\n{json.dumps(body.get('response_format'))}\n"])
        number = next(numbers)
        (folder / f"{number:03}.request.txt").write_text(request)
        while not (reply := folder / f"{number:03}.reply.txt").exists() or not (text := reply.read_text()):
            time.sleep(1)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(text) // 4}  # an estimate
        data = json.dumps({"id": str(number), "model": body["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
