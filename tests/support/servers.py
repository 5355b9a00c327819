"""Servers in processes of their own, on 127.0.0.1."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

from support.environment import free_port

_SHARE_SERVER = """
import sys, tensorflow as tf, tensorflow_ckpt_ops
tf.distribute.Server({"ps": [sys.argv[1]]}).join()
"""
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(is_done, process=None):
    for _ in range(1200):
        with contextlib.suppress(OSError):
            if is_done():
                return
        assert process is None or process.poll() is None
        time.sleep(0.1)
    raise TimeoutError


def listens(port):
    with socket.create_connection(("127.0.0.1", port)):
        return True


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class ShareServer:
    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.process = subprocess.Popen([sys.executable, "-c", _SHARE_SERVER, self.address])

    def wait(self):
        wait_until(lambda: listens(self.port), self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()


class CountingProxy:
    """Stands before a gRPC server, and counts the calls, each of which has one HEADERS frame."""

    def __init__(self, port):
        self.calls, self._port = 0, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            client = self._listener.accept()[0]
            server = socket.create_connection(("127.0.0.1", self._port))
            for work in (self._count, self._answer):
                threading.Thread(target=work, args=(client, server), daemon=True).start()

    def _count(self, client, server):
        with contextlib.suppress(OSError), client.makefile("rb") as frames:
            server.sendall(frames.read(24))
            while header := frames.read(9):
                self.calls += header[3] == 1
                server.sendall(header + frames.read(int.from_bytes(header[:3])))

    @staticmethod
    def _answer(client, server):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)


def fetch(port, path, body=None):
    """The status and the text of an HTTP answer."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"}
    )
    try:
        with _direct.open(request) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
