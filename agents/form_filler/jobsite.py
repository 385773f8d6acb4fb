"""Application forms on loopback. /FORM/apply?fault=NAME makes one fail for that visitor."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from flask import Flask, abort, render_template_string, request
from werkzeug.serving import make_server

FORMS = yaml.safe_load(Path(__file__).with_name("forms.yaml").read_text())
FAULTS = (
    "maintenance",
    "bot_check",
    "stalled_load",
    "failed_resource",
    "options_changed",
    "script_error",
    "unclear_success",
)
MOST_WORDS = 60
PAGE = """<!doctype html><title>{{ company }} careers</title><link rel="icon" href="data:,">
<nav><a href="#">Jobs</a> <a href="#">About us</a> <a href="#">Benefits</a></nav>
{% if "banner" in noise %}<p>We use cookies. <button type="button">Accept</button></p>{% endif %}
{% if said %}<h1>{{ said }}</h1>{% else %}
<h1>Apply: {{ role }}</h1>
<form method="post" action="submit">
<p><label>Name <input name="name"></label></p>
<p><label>Email <input name="email"></label></p>
<p><label for="choice">{{ label }}</label> <select id="choice" name="choice"></select></p>
<p><label>Note <textarea name="note"></textarea></label></p>
<button type="button" id="send">Send application</button>
</form><script src="form.js" async></script>{% endif %}
<footer>{{ company }} is an equal opportunity employer.</footer>
{% if "tracker" in noise %}<img src="/analytics/pixel.gif" alt="">{% endif %}
{% if "warning" in noise %}<script>console.warn("Synchronous XHR is outdated")</script>{% endif %}
"""
SCRIPT = """document.querySelector("#send").onclick = () => { %s; document.forms[0].submit() };
fetch("options").then(reply => reply.ok ? reply.json() : [])
  .then(names => names.forEach(name => document.querySelector("#choice").add(new Option(name))));
"""


def make_app(closing: threading.Event) -> Flask:
    app = Flask(__name__)

    @app.route("/<name>/<part>", methods=["GET", "POST"])
    def serve(name: str, part: str) -> Any:
        form = FORMS.get(name) or abort(404)
        fault = request.args.get("fault", request.cookies.get("fault", ""))

        def page(said: str = "") -> str:
            return render_template_string(PAGE, **form, said=said)

        if part == {"script": "form.js", "data": "options"}[form["broken"]]:
            if fault == "failed_resource":
                abort(form["error"])
            if fault == "stalled_load":
                closing.wait(30)
        if part == "form.js":
            script = SCRIPT % (form["script_error"] if fault == "script_error" else "")
            return script, {"Content-Type": "text/javascript"}
        if part == "options":
            return form["changed" if fault == "options_changed" else "options"]
        if part == "submit":
            if len(request.form["note"].split()) > MOST_WORDS:
                return page(f"Your note has more than {MOST_WORDS} words.")
            received = f"Application received. Thank you, {request.form['name']}."
            return page(form["unclear"] if fault == "unclear_success" else received)
        said = form[fault] if fault in ("maintenance", "bot_check") else ""
        status = form["status"] if fault == "maintenance" else 200
        return page(said), status, {"Set-Cookie": f"fault={fault if fault in FAULTS else ''}"}

    return app


@contextmanager
def serving() -> Iterator[str]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    closing = threading.Event()
    server = make_server("127.0.0.1", 0, make_app(closing), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        closing.set()
        server.shutdown()
