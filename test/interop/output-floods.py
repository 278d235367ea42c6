"""Runs cells through a Jupyter Server's websocket, and prints each one's IOPub messages as JSON."""

import json
import sys
import uuid

import requests
import websocket

origin, token, cells = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
headers = {"Authorization": f"token {token}"}
http = requests.Session()
http.trust_env = False
kernel = http.post(f"{origin}/api/kernels", json={"name": "metalbook"}, headers=headers).json()["id"]
socket = websocket.create_connection(
    f"ws{origin[4:]}/api/kernels/{kernel}/channels", header=headers, http_no_proxy=["*"], skip_utf8_validation=True
)


def run(code):
    request = uuid.uuid4().hex
    header = {"msg_id": request, "msg_type": "execute_request", "session": "floods", "version": "5.3"}
    content = {"code": code}
    socket.send(
        json.dumps({"channel": "shell", "header": header, "parent_header": {}, "metadata": {}, "content": content})
    )
    while True:
        message = json.loads(socket.recv())
        if message["channel"] != "iopub" or message["parent_header"].get("msg_id") != request:
            continue
        if message["content"].get("execution_state") == "idle":
            return
        yield {"header": {"msg_type": message["msg_type"]}, "content": message["content"]}


print(json.dumps([list(run(code)) for code in cells]))
