"""A Postgres and a Redis of our own, on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg2
import redis

INITDB = shutil.which("initdb") or max(
    Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
)
REDIS = shutil.which("redis-server")
PASSWORD = "a-test-password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=420, says=str):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"It took too long. {says()}"
        time.sleep(0.2)
    return found


class Server:
    options, ending = {}, signal.SIGKILL

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="rsi-test-")), free_port()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, cwd=self.folder, **quiet, **self.options)
        until(self.is_up, 60)

    def stop(self):
        self.process.send_signal(self.ending)
        self.process.wait()

    def restart(self):
        """As after a crash."""
        self.stop()
        self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    ending = signal.SIGQUIT

    def __init__(self):
        super().__init__()
        if os.geteuid() == 0:  # it refuses to run as root
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        making = [INITDB, "--no-sync", "--auth=trust", "--username=rsi", "--encoding=UTF8", "data"]
        subprocess.run(making, cwd=self.folder, check=True, capture_output=True, **self.options)
        self.command = [Path(INITDB).with_name("postgres"), "-D", "data", "-k", "", "-F"]
        self.command += ["-h", "127.0.0.1", "-p", str(self.port), "-N", "300"]
        self.start()

    def url(self, name):
        return f"postgresql://rsi:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def is_up(self):
        try:
            psycopg2.connect(self.url("postgres")).close()
        except psycopg2.OperationalError:
            return False
        return True

    def new_database(self):
        connection, name = psycopg2.connect(self.url("postgres")), f"d{uuid.uuid4().hex}"
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
        connection.close()
        return self.url(name)


class Redis(Server):
    def __init__(self):
        super().__init__()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.command = [REDIS, "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--appendonly", "yes", "--requirepass", PASSWORD]
        self.command += ["--auto-aof-rewrite-min-size", "0", "--auto-aof-rewrite-percentage", "10"]
        self.start()

    def is_up(self):
        try:
            return redis.Redis.from_url(self.url).ping()
        except redis.RedisError:
            return False
