"""What the tests of the service share: films, a running server, and real DICOM peers."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
from helpers import LUNGLENS, dicom, program, saved
from pydicom import uid

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def until(check, seconds=120):
    """Wait for a true value, generously: the machine may be busy."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if value := check():
                return value
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """`lunglens serve`, as a user starts it. `http` is signed in."""

    def __init__(self, folder, *options, token=None, command=LUNGLENS, verify=True):
        self.data, self._log = folder / "data", folder / "serve.log"
        self._command = [*command, "serve", "--port", "0", "--data-dir", self.data, *options]
        self._token, self._verify = token, verify

    def start(self):
        start = len(self.log) if self._log.exists() else 0
        environment = os.environ | {"LUNGLENS_TOKEN": self._token or ""}
        with self._log.open("a") as log:
            command = list(map(str, self._command))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"Open ((\S+?)/(?:#\S+)?)\s", self.log[start:])

        self.link, self.url = until(announced).groups()
        if node := re.search(r"DICOM node .* port (\d+)", self.log[start:]):
            self.dicom_port = int(node[1])
        self.token = self._token or (self.data / "token").read_text().strip()
        options = {"base_url": self.url, "timeout": 120, "trust_env": False, "verify": self._verify}
        self.stranger = httpx.Client(**options)
        self.http = httpx.Client(headers={"Authorization": f"Bearer {self.token}"}, **options)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def upload(self, path):
        answer = self.http.post("/v1/studies", files={"file": (path.name, path.read_bytes())})
        return answer.raise_for_status().json()

    def studies(self, **query):
        return self.http.get("/v1/studies", params=query).raise_for_status().json()["studies"]

    def metric(self, name):
        found = re.search(f"^lunglens_{re.escape(name)} (.*)", self.http.get("/metrics").text, re.M)
        return float(found[1]) if found else 0

    def wait_until_read(self):
        until(lambda: self.metric("films_waiting") == 0, 600)

    def wait_until_sent(self):
        self.wait_until_read()
        until(lambda: self.metric("results_unsent") == 0, 600)


class Orthanc:
    """A real PACS on free ports. It keeps its archive from one start to the next."""

    def __init__(self, folder):
        self.port, web = free_port(), free_port()
        self.address = f"ORTHANC@127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{web}", timeout=120, trust_env=False)
        self._settings = folder / "orthanc.json"
        settings = {"HttpPort": web, "DicomPort": self.port, "RemoteAccessAllowed": False}
        settings |= dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "orthanc"))
        # It cannot be told where to listen, so it answers only the node, and only on loopback.
        settings |= {"DicomModalities": {"node": ["LUNGLENS", "127.0.0.1", 104]}}
        settings |= {"DicomCheckModalityHost": True}
        settings |= dict.fromkeys(("DicomAlwaysAllowEcho", "DicomAlwaysAllowStore"), False)
        self._settings.write_text(json.dumps(settings | {"SyncStorageArea": False}))

    def start(self):
        usual = Path("/usr/sbin/Orthanc")  # not on an ordinary user's PATH
        command = [usual if usual.exists() else program("Orthanc"), self._settings]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(lambda: self.http.get("/system").is_success)
        return self

    __enter__ = start

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def find(self, study=""):
        """Give the ids of its instances, in one study or in all."""
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study}}
        return self.http.post("/tools/find", json=query).json()

    def file(self, instance):
        return self.http.get(f"/instances/{instance}/file").content


def dcmtk(name, port, *arguments):
    """Give the command for a DCMTK client. pynetdicom puts namesakes first on the PATH."""
    tool = Path(program("dcmj2pnm")).with_name(name)
    return [tool, "127.0.0.1", str(port), *map(str, arguments)]


def storescu(server, *arguments):
    command = dcmtk("storescu", server.dicom_port, "-v", "-R", *arguments)
    return subprocess.run(command, capture_output=True, errors="replace")


def film(pixels, path, **tags):
    """Save a chest film of a placeholder patient, in a study of its own unless told otherwise."""
    identity = {
        "PatientName": "Placeholder^Pat",
        "PatientID": "PLACEHOLDER-1",
        "StudyDate": "20240229",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "SOPInstanceUID": uid.generate_uid(),
    }
    return saved(dicom(pixels, **identity | tags), path)


def small(chest):
    return np.ascontiguousarray(chest[::4, ::4])


def dose_report(path, **tags):
    report = dicom(np.zeros((2, 2), np.uint8), **tags)
    for element in report.group_dataset(0x0028):
        del report[element.tag]
    del report.PixelData
    report.SOPClassUID, report.Modality = uid.XRayRadiationDoseSRStorage, "SR"
    return saved(report, path)


def errors_in(path):
    """Give what dciodvfy calls an error."""
    done = subprocess.run([program("dciodvfy"), path], capture_output=True, errors="replace")
    assert done.stderr.strip(), "dciodvfy names at least the kind of object"
    return [line for line in done.stderr.splitlines() if "Error" in line]


def words_of(report):
    return " ".join(str(e.value) for e in report.iterall() if e.keyword == "TextValue")


def certificate(folder):
    """Make a self-signed certificate for loopback, and its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key
