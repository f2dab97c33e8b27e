"""A scripted stand-in for the model APIs of Claude Code and Codex, and the network namespace that hosts run in.

A script is a generator. It yields the model's next output (text, a `ToolCall` or an `ApiError`) and is sent the model's
next input: a tool's result, a hook's message or a new prompt. This tests the integration, not a model's judgement.
"""

import fcntl
import itertools
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PORT = 8765  # in its own network namespace, so it is always free
BASE_URL = f"http://127.0.0.1:{PORT}"

# The usage of every response.
INPUT_TOKENS = 1000
CACHE_READ_TOKENS = 400
CACHE_WRITE_TOKENS = 50
OUTPUT_TOKENS = 30

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


class ToolCall(NamedTuple):
    """A response that calls `tool`. A large `input_tokens` makes the host compact its context."""

    tool: str
    input: dict
    input_tokens: int = INPUT_TOKENS


class ApiError(NamedTuple):
    """An HTTP error response."""

    status: int
    error_type: str


class ScriptedModel:
    """Answers requests with the values that `script` yields.

    Attributes:
        failure: An exception from the script, for the test's thread to raise.
    """

    def __init__(self, script):
        self.script = script
        self.requests = []
        self.failure = None
        self.is_finished = script is None
        self.response_numbers = itertools.count(1)

    def get_response(self, request, new_input):
        """Record `request`, send `new_input` to the script, and return what it yields."""
        self.requests.append(request)
        try:
            if not self.is_finished:
                return self.script.send(new_input if len(self.requests) > 1 else None)
            self.failure = self.failure or AssertionError(f"The host continued after the script ended: {new_input}")
        except StopIteration as stop:
            self.is_finished = True
            return stop.value or "Done."
        except Exception as failure:
            self.is_finished, self.failure = True, failure
        return "Done."


def extract_text(content):
    """Return all the text in a message's `content`, however it is nested."""
    if isinstance(content, list):
        return "\n".join(map(extract_text, content))
    if isinstance(content, dict):
        return extract_text(content.get("text") or content.get("content") or content.get("output") or "")
    return content


def get_messages(request):
    """Return the messages of a `request` to either API."""
    return request.get("messages") or request["input"]


def extract_new_input(messages):
    """Return the text of the `messages` after the model's last output."""
    new_messages = itertools.takewhile(
        lambda message: message.get("role") != "assistant" and "arguments" not in message, reversed(messages)
    )
    return extract_text(list(new_messages)[::-1])


def generate_anthropic_events(response, response_id):
    """Yield the type and data of each server-sent event of `response` in the Messages API."""
    is_tool_call = isinstance(response, ToolCall)
    usage = {
        "input_tokens": response.input_tokens if is_tool_call else INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "cache_read_input_tokens": CACHE_READ_TOKENS,
        "cache_creation_input_tokens": CACHE_WRITE_TOKENS,
    }
    message = {"id": f"msg_{response_id}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    if is_tool_call:
        block = {"type": "tool_use", "id": f"toolu_{response_id}", "name": response.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(response.input)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": response}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if is_tool_call else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def generate_openai_events(response, response_id):
    """Yield the type and data of each server-sent event of `response` in the Responses API."""
    if isinstance(response, ToolCall):
        arguments = json.dumps(response.input)
        item = {"type": "function_call", "call_id": response_id, "name": response.tool, "arguments": arguments}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": response}]}
    usage = {
        "input_tokens": INPUT_TOKENS + CACHE_READ_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHE_READ_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + CACHE_READ_TOKENS + OUTPUT_TOKENS,
    }
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": response_id, "usage": usage}}


EVENT_GENERATORS = {"/v1/messages": generate_anthropic_events, "/v1/responses": generate_openai_events}


class ModelRequestHandler(BaseHTTPRequestHandler):
    """Serves both APIs from `self.server.model`."""

    def do_POST(self):
        """Answer one request. A host's own requests, such as for compaction, do not advance the script."""
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        generate_events = EVENT_GENERATORS.get(self.path.partition("?")[0])
        if not generate_events:
            self.send_error(404)
            return
        new_input = extract_new_input(get_messages(request))
        lacks_tools = generate_events is generate_anthropic_events and not request.get("tools")
        if "detailed summary" in new_input or lacks_tools:
            response = "<summary>Some work was done.</summary>"
        else:
            response = model.get_response(request, new_input)
        if isinstance(response, ApiError):
            error = {"type": "error", "error": {"type": response.error_type, "message": response.error_type}}
            self._send_body(response.status, "application/json", json.dumps(error))
            return
        events = generate_events(response, f"{os.urandom(4).hex()}{next(model.response_numbers)}")
        body = "".join(f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events)
        self._send_body(200, "text/event-stream", body)

    def log_message(self, *_):
        """Log nothing."""

    def _send_body(self, status, content_type, body):
        with suppress(ConnectionError):  # the host was killed meanwhile
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())


@contextmanager
def spawn_in_network_namespace(command, model, **popen_options):
    """Start `command` in a network namespace in which it can reach only `model`, and yield the process."""
    parent_socket, child_socket = socket.socketpair()
    unshare_command = ["unshare", "--net"] if os.getuid() == 0 else ["unshare", "--net", "--map-root-user"]
    server = ThreadingHTTPServer(("127.0.0.1", PORT), ModelRequestHandler, bind_and_activate=False)
    with parent_socket, server:
        with child_socket:
            arguments = [*unshare_command, sys.executable, __file__, str(child_socket.fileno()), *command]
            process = subprocess.Popen(arguments, pass_fds=[child_socket.fileno()], **popen_options)
        descriptors = socket.recv_fds(parent_socket, 1, 1)[1]
        assert descriptors, f"No network namespace could be created for the host: {process.communicate()}"
        server.socket.close()
        server.socket, server.model = socket.socket(fileno=descriptors[0]), model
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield process
        finally:
            process.kill()
            server.shutdown()


def execute_in_namespace(channel_descriptor, *command):
    """Bring up loopback, send a listening socket to the test over `channel_descriptor`, and exec `command`."""
    with socket.socket(fileno=int(channel_descriptor)) as channel, socket.socket() as listener:
        fcntl.ioctl(listener, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        listener.bind(("127.0.0.1", PORT))
        listener.listen()
        socket.send_fds(channel, [b"."], [listener.fileno()])
    os.execvp(command[0], command)


if __name__ == "__main__":
    execute_in_namespace(*sys.argv[1:])
