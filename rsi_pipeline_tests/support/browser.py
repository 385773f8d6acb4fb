"""Headless Chromium, and the pages on a loopback port of their own."""

import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.web import server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium():
    """The system's Chromium, else the one from `playwright install chromium`."""
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which(playwright.chromium.executable_path)
        if not path:
            pytest.skip("Chromium is not installed")
        yield playwright.chromium.launch(executable_path=path, args=QUIET, timeout=0)


@contextmanager
def serving(folder, port=0):
    pages = server.listen([load_agent(folder)], "127.0.0.1", [port], "http://127.0.0.1:3000")
    # Unlike waitress, this server can be stopped from another thread.
    running = make_server("127.0.0.1", 0, pages.app, threaded=True, fd=pages.listener.fileno())
    threading.Thread(target=running.serve_forever).start()
    try:
        yield pages.url
    finally:
        running.shutdown()
        running.server_close()
        pages.listener.close()
