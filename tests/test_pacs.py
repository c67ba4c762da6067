"""The DICOM node between real peers: DCMTK sends, Orthanc receives, dciodvfy checks."""

import io
import resource
import socket
import ssl
import subprocess
from contextlib import contextmanager

import pytest
from helpers import program
from pydicom import dcmread, uid
from pydicom.pixels.decoders.base import get_decoder
from pynetdicom import AE, AllStoragePresentationContexts, evt
from serving import (
    Orthanc,
    Server,
    certificate,
    dcmtk,
    dose_report,
    errors_in,
    film,
    small,
    storescu,
    until,
    words_of,
)

from lunglens.reports.dicom.folder import write_dicom_results

# DCMTK's converter, and the option that has storescu propose what it makes
SYNTAXES = {
    uid.ImplicitVRLittleEndian: ("dcmconv +ti", "-xi"),
    uid.ExplicitVRLittleEndian: ("dcmconv +te", "-xe"),
    uid.ExplicitVRBigEndian: ("dcmconv +tb", "-xb"),
    uid.DeflatedExplicitVRLittleEndian: ("dcmconv +td", "-xd"),
    uid.RLELossless: ("dcmcrle", "-xr"),
    uid.JPEGBaseline8Bit: ("dcmcjpeg +eb", "-xy"),
    uid.JPEGLosslessSV1: ("dcmcjpeg +e1", "-xs"),
    uid.JPEGLSLossless: ("dcmcjpls", "-xt"),
    uid.JPEG2000Lossless: (None, "-xv"),
}


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs")) as running:
        yield running


@pytest.fixture(scope="module")
def node(orthanc, tmp_path_factory):
    options = ["--dicom-port", 0, "--send-to", orthanc.address, "--settle", 1]
    for caller in ("STORESCU@127.0.0.0/8", "ECHOSCU", "ELSEWHERE@192.0.2.1"):
        options += ["--dicom-allow", caller]
    with Server(tmp_path_factory.mktemp("node"), *options) as running:
        yield running


def results(orthanc, source, count):
    """Wait for that many objects in a file's study, and give them by modality."""
    study = dcmread(source).StudyInstanceUID
    until(lambda: len(orthanc.find(study)) >= count)
    found = [dcmread(io.BytesIO(orthanc.file(instance))) for instance in orthanc.find(study)]
    assert len(found) == count
    return sorted(found, key=lambda result: result.Modality)


def converted(source, syntax):
    target = source.with_name(syntax.keyword)
    if command := SYNTAXES[syntax][0]:
        name, *options = command.split()
        subprocess.run([program(name), *options, source, target], check=True)
    else:
        dataset = dcmread(source)
        dataset.compress(syntax, generate_instance_uid=False)
        dataset.save_as(target)
    return target


def test_a_film_comes_back_as_three_valid_objects(node, orthanc, rg1, model, tmp_path):
    assert storescu(node, rg1).returncode == 0
    found = results(orthanc, rg1, 3)
    assert [result.Modality for result in found] == ["OT", "PR", "SR"]
    assert model.predict(rg1).summary in words_of(found[2])
    write_dicom_results(model, {rg1: tmp_path / "film"})
    for result, role in zip(found, ("sc", "pr", "sr"), strict=True):
        path = tmp_path / f"film.{role}.dcm"
        assert result.SOPInstanceUID == dcmread(path).SOPInstanceUID
        result.save_as(path)
        assert errors_in(path) == []
        assert result.PatientName == dcmread(rg1).PatientName

    before = node.studies()
    assert storescu(node, *tmp_path.iterdir(), rg1).returncode == 0  # a PACS that forwards all
    assert node.metric('dicom_received_total{outcome="own result"}') == 3
    assert [s["film_count"] for s in node.studies()] == [s["film_count"] for s in before]
    for identifier in ("CompressedSamples", "9RG1", found[0].StudyInstanceUID):
        assert identifier not in node.log


def test_only_listed_callers_are_answered(node):
    def echo(title):
        command = dcmtk("echoscu", node.dicom_port, "-aec", "LUNGLENS", "-aet", title)
        return subprocess.run(command, capture_output=True).returncode == 0

    assert [echo(title) for title in ("ECHOSCU", "STRANGER", "ELSEWHERE")] == [True, False, False]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_films_are_read_in_the_syntax_that_they_have(syntax, node, orthanc, chest, tmp_path):
    source = converted(film(small(chest), tmp_path / "film"), syntax)
    sent = storescu(node, SYNTAXES[syntax][1], source)
    assert sent.returncode == 0, sent.stderr
    assert "Probability of pneumonia" in words_of(results(orthanc, source, 3)[2])
    stored = max((node.data / "files").iterdir(), key=lambda path: has_uid(path, source))
    assert dcmread(stored).file_meta.TransferSyntaxUID == syntax


def has_uid(path, source):
    try:
        return dcmread(path).SOPInstanceUID == dcmread(source).SOPInstanceUID
    except FileNotFoundError:  # a result that was delivered meanwhile
        return False


def test_every_syntax_that_is_decoded_is_chosen_over_one_that_is_not(node):
    decoded = [uid.HTJ2K, uid.HTJ2KLossless, uid.JPEG2000, uid.JPEGLSNearLossless, uid.JPEGLossless]
    assert all(get_decoder(syntax).is_available for syntax in decoded)
    caller = AE("STORESCU")
    for syntax in (*decoded, uid.MPEG2MPML):
        caller.add_requested_context(
            uid.DigitalXRayImageStorageForPresentation, [uid.MPEG2MPML, syntax]
        )
    link = caller.associate("127.0.0.1", node.dicom_port)
    accepted = [context.transfer_syntax[0] for context in link.accepted_contexts]
    link.release()
    assert accepted == [*decoded, uid.MPEG2MPML]


def test_a_film_sent_twice_has_one_result_and_a_correction_another(node, orthanc, chest, tmp_path):
    tags = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientID": "TWICE"}
    source = film(small(chest), tmp_path / "film", PatientName="Yamada^Tarou=山田^太郎", **tags)
    storescu(node, source, source)
    storescu(node, "-xt", converted(source, uid.JPEGLSLossless))
    node.wait_until_sent()
    assert {str(r.PatientName) for r in results(orthanc, source, 3)} == {"Yamada^Tarou=山田^太郎"}
    assert [(s["film_count"], s["corrected"]) for s in node.studies(search="twice")] == [(1, False)]

    corrected = dcmread(source)
    corrected.PixelData = (small(chest) // 2).tobytes()
    corrected.save_as(source)
    storescu(node, source)
    titles = [result.SeriesDescription for result in results(orthanc, source, 6)]
    assert sum("(corrected)" in title for title in titles) == 3
    assert node.studies(search="twice")[0]["corrected"]


def test_a_study_with_no_frontal_film_is_not_analysed(node, orthanc, chest, tmp_path):
    study = {"StudyInstanceUID": uid.generate_uid(), "PatientID": "SIDEWAYS"}
    lateral = film(small(chest), tmp_path / "lateral", ViewPosition="LL", **study)
    private = film(
        small(chest), tmp_path / "private", SOPClassUID="1.2.3.4", Modality="US", **study
    )
    assert storescu(node, lateral, dose_report(tmp_path / "dose", **study)).returncode == 0
    send = [program("dcmsend"), "-aet", "STORESCU", "-nuc", "127.0.0.1", str(node.dicom_port)]
    subprocess.run([*send, private], check=True)
    assert node.studies(search="sideways")[0]["film_count"] == 3
    found = results(orthanc, lateral, 2)
    assert "Not analysed: DICOM gives the view as LL" in words_of(found[1])
    for result in found:
        result.save_as(tmp_path / "result")
        assert errors_in(tmp_path / "result") == []


def test_a_film_that_cannot_be_written_is_refused(node, orthanc, chest, tmp_path):
    source = film(chest, tmp_path / "film", PatientID="FULL")
    node.wait_until_sent()
    limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (10**5, limits[1]))
    refused = storescu(node, source)
    by_http = node.http.post("/v1/studies", files={"file": source.read_bytes()})
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)
    assert "Refused: OutOfResources" in refused.stderr
    assert by_http.status_code == 507
    assert node.studies(search="full") == []
    assert storescu(node, source).returncode == 0
    results(orthanc, source, 3)


@contextmanager
def destination(answer, cert, key):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    peer = AE("FUSSY")
    for context in AllStoragePresentationContexts:
        peer.add_supported_context(context.abstract_syntax, uid.ImplicitVRLittleEndian)
    handlers = [(evt.EVT_C_STORE, answer)]
    server = peer.start_server(("127.0.0.1", 0), False, tls, handlers)
    yield f"FUSSY@127.0.0.1:{server.server_address[1]}"
    peer.shutdown()


def test_over_tls_a_refused_object_is_tried_again_and_holds_up_no_other(chest, tmp_path):
    seen, patients = [], set()
    # Latin-1 bytes under a claim of UTF-8, as misconfigured devices write
    mislabelled = {"SpecificCharacterSet": "ISO_IR 192", "PatientID": b"\xc41"}

    def answer(event):
        patients.add(event.dataset.get_item("PatientID").value)
        seen.append(event.dataset.Modality)
        return 0xA700 if len(seen) == 1 else 0xB000  # a refusal, then successes with a warning

    cert, key = certificate(tmp_path)
    options = ["--dicom-port", 0, "--tls-cert", cert, "--tls-key", key, "--send-ca", cert]
    trust = ssl.create_default_context(cafile=cert)
    with (
        destination(answer, cert, key) as address,
        Server(tmp_path, *options, "--send-to", address, verify=trust) as node,
        socket.create_connection(("127.0.0.1", node.dicom_port)),  # a caller that says nothing
    ):
        source = film(small(chest), tmp_path / "film", **mislabelled)
        assert storescu(node, source).returncode != 0
        assert storescu(node, "+tla", "+cf", cert, source).returncode == 0
        node.wait_until_sent()
    assert seen == ["SR", "OT", "PR", "SR"]
    assert patients == {mislabelled["PatientID"]}
