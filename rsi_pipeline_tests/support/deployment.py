"""The commands of docker-compose.yml as plain processes, each with a home of its own."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml
from dagster_graphql import DagsterGraphQLClient

from rsi_pipeline.defs.automation import TICK_TAG
from rsi_pipeline.defs.instance import open_instance
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline.defs.resources import BUDGET_TAG
from rsi_pipeline_tests.support.servers import free_port, until
from rsi_pipeline_tests.support.shop import week

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
TOKEN = "a-token-of-some-length"


class Deployment:
    """The caller has set RSI_DATABASE_URL."""

    def __init__(self, shop, redis):
        shop.configure(cron="0 0 29 2 *", since=week(2))
        self.folder, self.processes = shop.folder.parent / "services", {}
        self.ports = {port: free_port() for port in ("3000", "3001", "4000", "4318")}
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RSI_AGENTS": str(shop.folder),
            "RSI_BROKER_URL": redis.url,
            "RSI_CODE_SERVER": f"127.0.0.1:{self.ports['4000']}",
            "RSI_RECEIVER_TOKEN": TOKEN,
            "RSI_UI_TOKEN": TOKEN,
        }
        self.instance = open_instance()

    def start(self, *names):
        """`worker 2` is a second of the service `worker`."""
        for name in names:
            with self._home(name).joinpath("log").open("a") as log:
                command = self._local(name, COMPOSE["services"][name.split()[0]]["command"])
                self.processes[name] = subprocess.Popen(
                    **command, stdout=log, stderr=log, start_new_session=True
                )

    def wait_for(self, *names):
        for name in names:
            command = self._local(name, COMPOSE["services"][name.split()[0]]["healthcheck"]["test"])

            def is_healthy(name=name, command=command):
                assert self.processes[name].poll() is None, self.logs()
                return subprocess.run(**command, capture_output=True).returncode == 0

            until(is_healthy, says=self.logs)

    def kill(self, name):
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)  # a group that `start` made
        self.processes.pop(name).wait()

    def tick(self, is_backfill=False):
        tags = range_tags(week(2), week(0))
        tags |= {} if is_backfill else {TICK_TAG: "true", BUDGET_TAG: "tick"}
        client = DagsterGraphQLClient("127.0.0.1", self.ports["3000"])
        return client.submit_job_execution("shop_observe", tags=tags)

    def has_run(self, job):
        return any(run.is_success and run.job_name == job for run in self.instance.get_runs())

    def runs_alive(self):
        """The code server starts a process for each run."""
        listing = ["ps", "--ppid", str(self.processes["code"].pid), "-ww", "-o", "args="]
        return subprocess.run(listing, capture_output=True, text=True).stdout.count("spawn_main")

    def logs(self):
        runs = [(run.job_name, run.status.value) for run in self.instance.get_runs()]
        ends = (f"{log}:\n{log.read_text()[-2000:]}" for log in self.folder.glob("*/log"))
        return "\n".join([str(runs), *ends])

    def close(self):
        for name in list(self.processes):
            self.kill(name)
        self.instance.dispose()

    def _home(self, name):
        (home := self.folder / name).mkdir(parents=True, exist_ok=True)
        return home

    def _local(self, name, line):
        line = re.sub(r"\b\d{4}\b", lambda port: str(self.ports[port[0]]), line)
        environment = self.environment | {"RSI_HOME": str(home := self._home(name))}
        words = shlex.split(line.replace("0.0.0.0", "127.0.0.1"))
        return {"args": words, "env": environment, "cwd": home}
