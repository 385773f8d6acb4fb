"""The app that `celery --app` loads."""

from dagster_celery.executor import CeleryExecutor
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from rsi_pipeline.defs.workers import CELERY, broker

app = make_app(CeleryExecutor.for_cli(broker(), broker(), config_source=CELERY).app_args())
create_task(app)
