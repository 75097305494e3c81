"""Folders to scan, and a loopback server that imitates the workspace's REST API."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml

HEADER = "# Databricks notebook source\n"
TOKEN = "da" + "pi" + hashlib.sha256(b"token").hexdigest()[:32]
PASSWORD = "Z" + hashlib.sha256(b"password").hexdigest()[:14]
"""Credentials are made at run time, so that none is committed."""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return folder


def job(path="load.py", task=(), **settings):
    first = {"task_key": "load", "notebook_task": {"notebook_path": path}, **dict(task)}
    return {"schedule": {"quartz_cron_expression": "0 0 5 * * ?"}, "tasks": [first], **settings}


def bundle(**jobs):
    return {"bundle": {"name": "shop"}, "resources": {"jobs": jobs}}


def found(scan):
    """The names of the assets, by heuristic."""
    return {f.heuristic: [asset.name for asset in f.assets] for f in scan.findings}


@contextmanager
def serving(answer):
    """`answer(path, query, body)` gives a status and JSON. Yields the URL and the requests seen."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def serve(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, content = answer(url.path, dict(parse_qsl(url.query)), body)
            data = json.dumps(content).encode()
            requests.append((self.command, url.path, body, len(data)))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


class FakeWorkspace:
    """Lists give an empty page and then one item a page. A job lists only its first task."""

    def __init__(self):
        self.notebooks, self.jobs, self.pipelines, self.views, self.models = {}, {}, {}, {}, []
        self.denied = set()

    def __call__(self, path, query, _body):
        name = path.split("/", 3)[-1]
        if self.denied & {"*", name, query.get("path")}:
            return 403, {"error_code": "PERMISSION_DENIED", "message": f"No, {TOKEN}"}
        if name == "workspace/list":
            return 200, {"objects": self._below(query["path"].rstrip("/"))}
        if name == "workspace/export":
            text = HEADER + self.notebooks[query["path"]]
            return 200, {"content": base64.b64encode(text.encode()).decode()}
        if name.startswith("pipelines/"):
            return 200, {"spec": self.pipelines[name.removeprefix("pipelines/")]}
        if name == "jobs/get":
            settings = self.jobs[query["job_id"]]
            page = _page("tasks", settings["tasks"], query)
            return 200, {**page, "settings": {**settings, "tasks": page.pop("tasks")}}
        lists = self._lists()
        return (200, _page(*lists[name], query)) if name in lists else (404, {})

    def _lists(self):
        jobs = [
            {
                "job_id": id,
                "has_more": len(s["tasks"]) > 1,
                "settings": s | {"tasks": s["tasks"][:1]},
            }
            for id, s in self.jobs.items()
        ]
        views = [
            {"name": name, "table_type": "VIEW", "view_definition": sql}
            for name, sql in self.views.items()
        ]
        return {
            "jobs/list": ("jobs", jobs),
            "pipelines": ("statuses", [{"pipeline_id": id, "name": id} for id in self.pipelines]),
            "unity-catalog/catalogs": ("catalogs", [{"name": "system"}, {"name": "main"}]),
            "unity-catalog/schemas": ("schemas", [{"name": "gold"}]),
            "unity-catalog/tables": ("tables", views),
            "unity-catalog/models": ("registered_models", self.models),
            "mlflow/registered-models/list": ("registered_models", []),
        }

    def _below(self, folder):
        inside = (
            p.removeprefix(folder + "/") for p in self.notebooks if p.startswith(folder + "/")
        )
        return [
            {"path": path, "object_type": "NOTEBOOK", "language": "PYTHON"}
            if path in self.notebooks
            else {"path": path, "object_type": "DIRECTORY"}
            for path in sorted({f"{folder}/{rest.split('/')[0]}" for rest in inside})
        ]


def _page(key, items, query):
    index = int(query.get("page_token", -1))
    more = {"next_page_token": str(index + 1)} if index + 1 < len(items) else {}
    return {key: items[index : index + 1] if index >= 0 else [], **more}
