"""`kill -9` and an outage. LUNGLENS_FULL_TRANSFER=1 sends 500 films, with a minute's outage."""

import io
import os
import subprocess
import time
from collections import Counter

from pydicom import dcmread
from serving import Orthanc, Server, dcmtk, film, small, storescu, until

FILMS, OUTAGE = (500, 60) if os.environ.get("LUNGLENS_FULL_TRANSFER") else (15, 1)


def test_every_acknowledged_film_ends_with_exactly_one_result(chest, tmp_path):
    films = [film(small(chest), tmp_path / f"{n}.dcm", PatientID=f"P{n}") for n in range(FILMS)]
    orthanc = Orthanc(tmp_path)
    node = Server(tmp_path, "--dicom-port", 0, "--send-to", orthanc.address)
    acknowledged = 0

    with orthanc, node:  # killed as it receives
        assert storescu(node, films[0]).returncode == 0
        until(orthanc.find)
        # The repeats keep the transfer going, should the kill come late on a busy machine.
        command = dcmtk("storescu", node.dicom_port, "-v", "-R", *films[:-1], *[films[0]] * 500)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sending:
            for line in sending.stderr:
                acknowledged += "Received Store Response (Success)" in line
                if acknowledged == FILMS // 3:
                    node.kill()
    assert sending.returncode != 0
    assert acknowledged >= FILMS // 3

    down_since = time.monotonic()
    with node:  # a sender repeats only what was not acknowledged
        assert storescu(node, *films[min(acknowledged, FILMS - 1) :]).returncode == 0
        node.wait_until_read()
        until(lambda: node.metric('dicom_sent_total{outcome="unreachable"}'))
        time.sleep(max(OUTAGE - (time.monotonic() - down_since), 0))
        with orthanc:
            until(lambda: node.metric('dicom_sent_total{outcome="delivered"}'))
            node.kill()  # and as it sends
            node.start().wait_until_sent()
            found = [dcmread(io.BytesIO(orthanc.file(instance))) for instance in orthanc.find()]
            assert node.metric("studies") == FILMS

    assert Counter((result.PatientID, result.Modality) for result in found) == {
        (f"P{number}", modality): 1 for number in range(FILMS) for modality in ("SR", "OT", "PR")
    }
    assert len(list((node.data / "files").iterdir())) == FILMS
