"""The HTTP API of a running `lunglens serve`."""

import io
import select
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import encoded, records, run
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from serving import Server, certificate, film, small, until

from lunglens.explain import explain
from lunglens.service.metrics import Metrics
from lunglens.service.store.folder import Store
from lunglens.service.web import explaining
from lunglens.service.web.app import make_app
from lunglens.service.web.context import Context

WITHOUT_OTHER_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn", "scipy", "matplotlib", "openpyxl"]))
from lunglens.cli import main
main()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    command = [sys.executable, "-c", WITHOUT_OTHER_EXTRAS]
    with Server(tmp_path_factory.mktemp("serve"), "--max-upload", 8, command=command) as running:
        yield running


@pytest.fixture(scope="module")
def upload(chest):
    return {"file": ("film.png", encoded(small(chest)))}


def begin_upload(server, length):
    """Send a request's headers, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=120)
    connection.sendall(
        b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n" % length
    )
    return connection


def test_predict_gives_the_commands_record_and_stores_nothing(server, rg1, tmp_path):
    (tmp_path / "film.dcm").symlink_to(rg1)
    (tmp_path / "notes").write_text("no film")
    done = run("predict", "film.dcm", "notes", "--format", "jsonl", status=1, cwd=tmp_path)
    before = {path: path.stat().st_size for path in server.data.rglob("*")}
    for record in records(done):
        files = {"file": (record["source"], (tmp_path / record["source"]).read_bytes())}
        assert server.stranger.post("/v1/predict", files=files).json() == record
    assert {path: path.stat().st_size for path in server.data.rglob("*")} == before


def test_a_wrong_request_is_told_what_to_send(server, upload):
    for request in ({"content": b"film"}, {"files": {"image": b"film"}}, {"data": {"file": "a"}}):
        answer = server.http.post("/v1/predict", **request)
        assert answer.status_code == 422
        assert "field `file`" in answer.json()["detail"]
    two = [("file", upload["file"])] * 2
    assert server.http.post("/v1/predict", files=two).status_code == 400
    broken = {"content": b"film", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}
    assert server.http.post("/v1/predict", **broken).status_code == 400


def test_explanations_are_the_librarys(server, model, upload):
    examination = model.read(upload["file"][1]).examination
    for method in server.http.get("/v1/model").json()["methods"]:
        answer = server.http.post(f"/v1/explain?method={method}", files=upload, data={"samples": 8})
        heat = answer.json()["explanation"]["heat"]["values"]
        assert np.allclose(heat, explain(model, examination, method, samples=8).heat, atol=1e-3)
    drawn = server.http.post("/v1/explain?format=png", files=upload)
    assert Image.open(io.BytesIO(drawn.content)).size == examination.film.size
    for wrong in ({"method": "magic"}, {"samples": 10**6}, {"target": "flu"}, {"metod": "lime"}):
        assert server.http.post("/v1/explain", files=upload, data=wrong).status_code == 422


def test_a_large_upload_is_refused_before_it_is_read(server):
    with begin_upload(server, 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    pieces = iter([start, *[bytes(10**6)] * 9])  # of no stated length
    answer = server.http.post("/v1/predict", content=pieces, headers=headers)
    assert (answer.status_code, "8 MB" in answer.text) == (413, True)


def test_overload_is_refused_and_passes(server, upload):
    def predict():
        return server.http.post("/v1/predict", files=upload)

    with ExitStack() as stack:
        stalled = [stack.enter_context(begin_upload(server, 1000)) for _ in range(65)]
        assert select.select(stalled, [], [], 120)[0]  # one is answered, so the queue is full
        refused = predict()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert server.http.get("/v1/studies").is_success
    until(lambda: predict().is_success)


def test_a_slow_explanation_holds_up_no_prediction(model, upload, tmp_path, monkeypatch):
    started, finish = threading.Event(), threading.Event()

    def slow(*job):
        started.set()
        finish.wait(120)
        return explain(*job)

    monkeypatch.setattr(explaining, "explain", slow)
    settings = SimpleNamespace(is_exposed=False, token=None, max_upload=10**6)
    with closing(Store(tmp_path)) as store, ThreadPoolExecutor(8) as pool:
        app = make_app(Context(settings, store, model, Metrics(store)), "token", lambda: True)
        client = TestClient(app, base_url="http://localhost")
        url = "/v1/explain?method=lime&samples=4"
        runs = [pool.submit(client.post, url, files=upload) for _ in range(5)]
        assert started.wait(120)
        refused = until(lambda: [one.result() for one in runs if one.done()])
        assert client.post("/v1/predict", files=upload).json()["status"] == "ok"
        finish.set()
        assert refused[0].headers["Retry-After"]
        assert sorted(one.result().status_code for one in runs) == [200, 200, 200, 200, 503]


def test_monitoring(server, upload):
    assert server.stranger.get("/healthz").json() == {"status": "ok"}
    counter = 'http_requests_total{route="/v1/predict",status="200"}'
    before = server.metric(counter)
    server.http.post("/v1/predict", files=upload)
    until(lambda: server.metric(counter) == before + 1)
    families = text_string_to_metric_families(server.stranger.get("/metrics").text)
    assert {"lunglens_films", "lunglens_results_unsent"} <= {family.name for family in families}


def test_all_that_is_stored_needs_the_token(server):
    paths = server.stranger.get("/openapi.json").json()["paths"]
    free = {"/healthz", "/metrics", "/v1/predict", "/v1/explain", "/v1/model"}
    assert free | {"/v1/studies"} <= paths.keys()
    for path in paths.keys() - free:
        for method in paths[path]:
            url = path.format(study=1, film=1)
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert server.stranger.request(method, url, headers=headers).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_other_pages_can_neither_read_nor_post(headers, server, upload):
    for answer in (
        server.http.get("/v1/studies", headers=headers),
        server.http.post("/v1/predict", files=upload, headers=headers),
    ):
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers


def test_a_study_from_upload_to_deletion_leaves_no_name(server, chest, tmp_path):
    tags = {"PatientName": "Zzyzx^Quux", "PatientID": "ZZYZX-7", "StudyInstanceUID": "1.2.3.77777"}
    receipt = server.upload(film(small(chest), tmp_path / "Zzyzx.dcm", **tags))
    server.wait_until_read()
    (listed,) = server.studies(search="quux zzyzx")
    assert (listed["patient_id"], listed["date"]) == ("ZZYZX-7", "2024-02-29")
    assert listed["lead"]["record"]["source"] == "Zzyzx.dcm"
    study, image = f"/v1/studies/{receipt['study']}", f"/v1/films/{receipt['film']}"
    assert server.http.get(study).json()["study"] == listed
    picture = Image.open(io.BytesIO(server.http.get(f"{image}/picture").content))
    assert np.array_equal(picture, small(chest))
    assert server.http.put(f"{image}/label", json={"label": "flu"}).status_code == 422
    assert all(path.stat().st_mode & 0o077 == 0 for path in (server.data, *server.data.rglob("*")))

    assert server.http.delete(study).status_code == 204
    assert [server.http.get(url).status_code for url in (study, f"{image}/picture")] == [404, 404]
    audit = (server.data / "audit.log").read_text()
    assert f"study {receipt['study']} viewed by 127.0.0.1" in audit
    assert f"study {receipt['study']} deleted by 127.0.0.1" in audit
    kept = [path.read_bytes() for path in server.data.rglob("*") if path.is_file()]
    for content in (server.log.encode(), server.http.get("/metrics").content, *kept):
        assert b"zzyzx" not in content.lower()
        assert b"1.2.3.77777" not in content


def test_a_folder_has_one_server(server):
    assert "another lunglens" in run("serve", "--data-dir", server.data, status=2).stderr


def test_the_token_is_printed_once_and_kept(tmp_path):
    with Server(tmp_path) as server:
        token = server.token
        assert server.link.endswith(f"#token={token}")
        assert server.stop() == 0
    with server:
        assert server.token == token
        assert server.studies() == []
    assert server.log.count(token) == 1


def test_tls_behind_a_proxy_guards_every_route(upload, tmp_path):
    cert, key = certificate(tmp_path)
    options = ("--behind-proxy", "--tls-cert", cert, "--tls-key", key)
    trust = ssl.create_default_context(cafile=cert)
    with Server(tmp_path, *options, token="sixteen-letters-long", verify=trust) as server:
        assert server.url.startswith("https://")
        assert server.stranger.post("/v1/predict", files=upload).status_code == 401
        assert server.http.post("/v1/predict", files=upload, headers={"Host": "a.test"}).is_success
    assert server.token not in server.log


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--host 0.0.0.0", "--tls-cert"),
        ("--host 0.0.0.0 --behind-proxy --dicom-port 0", "--dicom-allow"),
        ("--dicom-host 0.0.0.0 --dicom-port 0 --dicom-allow PACS", "--plain-dicom"),
        ("--send-to pacs:104", "TITLE@HOST:PORT"),
        ("--dicom-allow PACS@pacs", "TITLE@ADDRESS"),
    ],
)
def test_an_unsafe_or_wrong_set_up_does_not_start(options, advice, tmp_path):
    done = run("serve", "--data-dir", tmp_path / "data", *options.split(), status=2, timeout=120)
    assert advice in done.stderr
    assert not (tmp_path / "data").exists()


def test_other_commands_load_none_of_the_services_libraries(upload, tmp_path):
    (tmp_path / "film.png").write_bytes(upload["file"][1])
    command = [sys.executable, "-X", "importtime", "-m", "lunglens", "predict", "film.png"]
    imports = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    assert "lunglens.cli.serve" in imports
    for library in ("fastapi", "uvicorn", "highdicom", "pynetdicom", "lunglens.service"):
        assert library not in imports
