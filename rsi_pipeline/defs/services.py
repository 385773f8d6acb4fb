"""The commands behind `rsi serve`, and their health checks."""

import os
import socket
import sys
import time
from contextlib import redirect_stdout

import httpx
from dagster._grpc.client import DagsterGrpcClient

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.rest import webhook_address
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.defs import resources, workers
from rsi_pipeline.defs.agents import agents_to_serve
from rsi_pipeline.defs.instance import dagster_home, open_instance

SILENT_DAEMON_SECONDS = 180  # each of its loops sends a heartbeat every 30


def prepare(service: str, host: str, port: int, code: tuple[str, str], steps: int) -> list[str]:
    """Sets the environment, makes the tables, and gives the command."""
    if service == "worker" and not workers.broker():
        raise RsiError(f"A worker takes its steps from Redis. Set {resources.BROKER}.")
    for agent in agents_to_serve()[0] if service in ("code", "worker") else ():
        _require_no_disk(agent)
        for hook in agent.config.alerts if service == "code" else ():
            webhook_address(hook.webhook_env)
    open_instance().dispose()
    os.environ["DAGSTER_HOME"] = str(dagster_home())
    os.environ["REMAP_SIGTERM"] = "SIGQUIT"  # or a worker would keep calling models after SIGTERM
    listen = ["--host", host, "--port", str(port)]
    location = ["--grpc-host", code[0], "--grpc-port", code[1]]
    commands = {
        "code": ["dagster", "api", "grpc", *listen, "--module-name", "rsi_pipeline.definitions"],
        "webserver": ["dagster_webserver", *listen, *location],
        "daemon": ["dagster._daemon", "run", *location],
        "worker": ["celery", "--app", "rsi_pipeline.defs.worker", "worker", "--loglevel=warning"],
    }
    commands["worker"] += [f"--concurrency={steps}", f"--hostname={os.getpid()}@%h"]
    commands["worker"] += ["--without-gossip", "--without-mingle"]
    return [sys.executable, "-m", *commands[service]]


def require_healthy(service: str, port: int) -> None:
    try:
        with redirect_stdout(None):
            is_healthy = _is_healthy(service, port)
    except RsiError:
        raise
    except Exception:  # each client has its own errors, and some quote a password
        is_healthy = False
    if not is_healthy:
        raise RsiError(f"The service `{service}` does not answer. Read its log.")


def _require_no_disk(agent: Agent) -> None:
    repository = agent.config.repository
    is_on_disk = not repository or (repository.git and (agent.folder / repository.git).exists())
    if is_on_disk and workers.broker():
        raise RsiError(
            f"{agent.name} would keep its proposals on one worker's disk. "
            "Set `repository` to one on a server, or leave the agent out of RSI_AGENTS."
        )


def _is_healthy(service: str, port: int) -> bool:
    if service == "code":
        return DagsterGrpcClient(port=port, host="127.0.0.1").health_check_query() == "SERVING"
    if service == "webserver":
        return httpx.get(f"http://127.0.0.1:{port}/server_info", trust_env=False).is_success
    if service == "daemon":
        with open_instance() as instance:
            beats, since = instance.get_daemon_heartbeats(), time.time() - SILENT_DAEMON_SECONDS
            needed = instance.get_required_daemon_types()
        return all(name in beats and beats[name].timestamp > since for name in needed)
    from rsi_pipeline.defs.worker import app

    names = (name for reply in app.control.ping(timeout=3) for name in reply)
    return bool(workers.broker()) and any(n.endswith(f"@{socket.gethostname()}") for n in names)
