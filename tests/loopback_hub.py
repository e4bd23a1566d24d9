"""A stand-in for the Hugging Face Hub on 127.0.0.1, which the real clients can push to and load from.

with LoopbackHub(tmp_path) as hub:
    subprocess.run([...], env=hub.environment())  # every client: transformers, datasets, evaluate
    with hub.connected():                         # this process: thmm.hub, and any new HfApi()
        push_folder(folder, "tester/model")
    assert "config.json" in hub.files("tester/model")
"""

import base64
import hashlib
import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

USER = "tester"
ORGANISATION = "test-lab"
TOKEN = "hf_loopback_write"
READ_TOKEN = "hf_loopback_read"

_LFS_SUFFIXES = (".parquet", ".safetensors", ".onnx")
_API = r"/api/(?P<kind>model|dataset|space)s/(?P<name>[^/]+/[^/]+)"
_WEB = r"/(?:(?P<kind>dataset|space)s/)?(?P<name>[^/]+/[^/]+)"


@dataclass
class Repository:
    private: bool = False
    sdk: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    commits: list[str] = field(default_factory=lambda: [os.urandom(20).hex()])


class LoopbackHub:
    """`home` is a scratch folder for the clients' caches. Set `fail_commits` to have every commit refused."""

    def __init__(self, home):
        self.home = home
        self.fail_commits = False
        self.repositories = {}  # (kind, id) -> Repository
        self.blobs = {}  # SHA-256 -> the content of an LFS file
        self.tokens = {TOKEN: {"role": "write"}, READ_TOKEN: {"role": "read"}}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def files(self, repo_id, repo_type="model"):
        """Path -> content, at the latest commit."""
        return self.repositories[repo_type, repo_id].files

    def environment(self, token=TOKEN):
        """The whole environment of a subprocess that is to see this Hub, empty caches, and no other host."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not re.match(r"HF_|HUGGING_?FACE_|TRANSFORMERS_|.*_PROXY$", name.upper())
        }
        return inherited | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": os.path.join(self.home, "hub-client"),
            "HF_TOKEN": token or "",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            # `datasets` also asks a viewer on another host. As the proxy, this server answers "not found" for it.
            "http_proxy": self.url,
            "https_proxy": self.url,
            "no_proxy": "127.0.0.1",
        }

    @contextmanager
    def connected(self, token=TOKEN):
        """Point this process's new `HfApi` objects here. Loading by id needs a subprocess."""
        settings = {
            "ENDPOINT": self.url,
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_TOKEN_PATH": os.path.join(self.home, "no-token"),
        }
        with (
            mock.patch.multiple("huggingface_hub.constants", **settings),
            mock.patch.dict(os.environ, HF_TOKEN=token or "", HUGGING_FACE_HUB_TOKEN=""),
        ):
            yield self


class _Refusal(Exception):
    """Status, then error code."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        self.hub = self.server.hub
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        address = urlsplit(self.path)
        self.query = parse_qs(address.query)
        request = f"{self.command.replace('HEAD', 'GET')} {unquote(address.path)}"
        try:
            for pattern, route in self.routes:
                if not address.netloc and (match := re.fullmatch(pattern, request)):
                    return route(self, **match.groupdict())
            raise _Refusal(404, "NoSuchRoute")
        except _Refusal as refusal:
            status, code = refusal.args
            self.send({"error": code}, status, {"X-Error-Code": code})

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def send(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        kind = "application/octet-stream" if isinstance(content, bytes) else "application/json"
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def access(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.hub.tokens:
            raise _Refusal(401, "InvalidToken")
        return self.hub.tokens[token]

    def require_write(self, name):
        if self.access()["role"] == "read" or name.partition("/")[0] not in (USER, ORGANISATION):
            raise _Refusal(403, "Forbidden")

    def repository(self, kind, name, revision=None):
        repository = self.hub.repositories.get((kind or "model", name))
        if repository is None:
            raise _Refusal(404, "RepoNotFound")
        if repository.private:
            self.access()
        if revision not in (None, "main", *repository.commits):
            raise _Refusal(404, "RevisionNotFound")
        return repository

    def web_address(self, kind, name):
        return f"{self.hub.url}/{name}" if kind == "model" else f"{self.hub.url}/{kind}s/{name}"

    def whoami(self):
        organisations = [{"name": ORGANISATION, "roleInOrg": "write"}]
        self.send({"type": "user", "name": USER, "orgs": organisations, "auth": {"accessToken": self.access()}})

    def check_write(self, kind, name):
        self.repository(kind, name)
        self.require_write(name)
        self.send({})

    def create(self):
        wish = json.loads(self.body)
        kind, name = wish.get("type", "model"), f"{wish.get('organization') or USER}/{wish['name']}"
        self.require_write(name)
        exists = (kind, name) in self.hub.repositories
        self.hub.repositories.setdefault((kind, name), Repository(wish.get("visibility") == "private", wish.get("sdk")))
        self.send({"url": self.web_address(kind, name)}, 409 if exists else 200)

    def preupload(self, kind, name):
        self.repository(kind, name)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(_LFS_SUFFIXES) else "regular" for path in paths}
        self.send({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def lfs_batch(self, **_):
        objects = json.loads(self.body)["objects"]
        for blob in objects:
            blob["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{blob['oid']}"}}
        self.send({"objects": objects})

    def lfs_upload(self, oid):
        self.hub.blobs[oid] = self.body
        self.send({})

    def commit(self, kind, name):
        repository = self.repository(kind, name)
        self.require_write(name)
        if self.hub.fail_commits:
            raise _Refusal(403, "StorageLimitReached")  # the clients would retry a 5xx, with pauses
        for line in map(json.loads, self.body.splitlines()):
            operation, file = line["key"], line["value"]
            if operation == "file":
                repository.files[file["path"]] = base64.b64decode(file["content"])
            elif operation == "lfsFile":
                repository.files[file["path"]] = self.hub.blobs[file["oid"]]
            elif operation == "deletedFile":
                del repository.files[file["path"]]
        repository.commits.append(oid := os.urandom(20).hex())
        self.send({"commitOid": oid, "commitUrl": f"{self.web_address(kind, name)}/commit/{oid}"})

    def info(self, kind, name, revision):
        repository = self.repository(kind, name, revision)
        siblings = [{"rfilename": path} for path in repository.files]
        self.send({"id": name, "sha": repository.commits[-1], "private": repository.private, "siblings": siblings})

    def entries(self, kind, name, revision):
        files = self.repository(kind, name, revision).files
        folders = {str(parent) for path in files for parent in PurePosixPath(path).parents[:-1]}
        return [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)] + [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in files.items()
        ]

    def tree(self, kind, name, revision, folder):
        prefix = f"{folder}/" if folder else ""
        below = [entry for entry in self.entries(kind, name, revision) if entry["path"].startswith(prefix)]
        if folder and not below:
            raise _Refusal(404, "EntryNotFound")
        recursive = self.query.get("recursive", [""])[0].lower() == "true"
        self.send([entry for entry in below if recursive or "/" not in entry["path"].removeprefix(prefix)])

    def paths_info(self, kind, name, revision):
        paths = parse_qs(self.body.decode())["paths"]
        self.send([entry for entry in self.entries(kind, name, revision) if entry["path"] in paths])

    def resolve(self, kind, name, revision, path):
        repository = self.repository(kind, name, revision)
        if path not in repository.files:
            raise _Refusal(404, "EntryNotFound")
        data = repository.files[path]
        headers = {"X-Repo-Commit": repository.commits[-1], "ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not span:
            return self.send(data, 200, headers)
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        self.send(data[first : last + 1], 206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"})

    routes = (
        ("GET /api/whoami-v2", whoami),
        ("POST /api/repos/create", create),
        ("POST /api/validate-yaml", lambda self: self.send({})),
        (f"GET {_API}/auth-check/write", check_write),
        (f"POST {_API}/preupload/[^/]+", preupload),
        (f"POST {_WEB}.git/info/lfs/objects/batch", lfs_batch),
        ("PUT /lfs/(?P<oid>[0-9a-f]+)", lfs_upload),
        (f"POST {_API}/commit/[^/]+", commit),
        (f"GET {_API}(?:/revision/(?P<revision>[^/]+))?", info),
        (f"GET {_API}/tree/(?P<revision>[^/]+)/?(?P<folder>.*)", tree),
        (f"POST {_API}/paths-info/(?P<revision>[^/]+)", paths_info),
        (f"GET {_WEB}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", resolve),
    )
