import subprocess
import sys
from contextlib import closing

import pytest
from celery import Celery

from rsi_pipeline.defs.workers import CELERY
from rsi_pipeline_tests.support.servers import REDIS, Redis, until

APP = """
import time
from pathlib import Path
from celery import Celery

app = Celery(broker={url!r})
app.conf.update({settings!r})

@app.task(name="step")
def step(name):
    Path(f"{{name}}.began").touch()
    while name == "long" and not Path("end").exists():
        time.sleep(0.05)
"""


@pytest.mark.skipif(not REDIS, reason="Redis is not installed")
def test_a_busy_worker_holds_no_step_that_redis_would_deliver_again(tmp_path):
    def worker():
        command = [sys.executable, "-m", "celery", "--app", "steps", "worker", "--concurrency=1"]
        workers.append(subprocess.Popen([*command, "--without-gossip", "--without-mingle"]))

    workers = []
    with closing(Redis()) as redis, Celery(broker=redis.url) as app:
        (tmp_path / "steps.py").write_text(APP.format(url=redis.url, settings=CELERY))
        try:
            app.send_task("step", ["long"])
            app.send_task("step", ["behind"])
            worker()
            until((tmp_path / "long.began").exists)
            worker()
            until((tmp_path / "behind.began").exists)
        finally:
            (tmp_path / "end").touch()
            for each in workers:
                each.terminate()
                each.wait()
