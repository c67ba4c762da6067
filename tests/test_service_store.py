"""The worklist and its data folder, without a server."""

import csv
import errno
import io
import json
import os
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import encoded, run
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from serving import film, small, words_of

from lunglens.datasets.loading import load_dataset
from lunglens.errors import LunglensError
from lunglens.reports.dicom import header
from lunglens.service import reading
from lunglens.service.metrics import Metrics
from lunglens.service.pacs.notices import decide_notice
from lunglens.service.pictures import film_picture
from lunglens.service.store import deletion, labels, schema, worklist
from lunglens.service.store.folder import StorageError, Store
from lunglens.service.store.intake import receive

ANSWERS = {  # status, rank, chance; worst first
    "sure positive": ("ok", 0, 0.99),
    "positive": ("ok", 0, 0.9),
    "uncertain": ("ok", 1, 0.4),
    "damaged": ("error", 1, None),
    "negative": ("ok", 2, 0.01),
    "lateral": ("unsuitable", 1, None),
}
TINY = np.zeros((4, 4), np.uint8)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as opened:
        yield opened


@pytest.fixture
def send(store, chest, tmp_path):
    def send(pixels=None, for_pacs=True, **tags):
        path = film(small(chest) if pixels is None else pixels, tmp_path / "film", **tags)
        return receive(store, path.read_bytes(), "test", for_pacs, by_dicom=for_pacs)

    return send


@pytest.fixture
def work(store, model):
    """Do the background work, and give the reports that are then queued."""

    def work(settle=0):
        while reading.read_waiting(store, model, Metrics(store)):
            pass
        while decide_notice(store, model, settle):
            pass
        files = store.rows("SELECT file FROM outbox ORDER BY id")
        queued = [dcmread(store.path(name)) for (name,) in files]
        return [result for result in queued if result.Modality == "SR"]

    return work


def listed(store, search="", group=None, unconfirmed=False):
    return worklist.page(store, search, group, unconfirmed, 0, 200).studies


def files_in(store):
    return [p for p in store.folder.rglob("*") if p.is_file() and p.parent != store.folder]


def same_film():
    return {"SOPInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3"}


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(list(ANSWERS)), min_size=1, max_size=3), max_size=6))
def test_the_worst_frontal_film_leads_and_pages_keep_the_order(studies):
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        for number, answers in enumerate(studies):
            for answer in answers:
                path = film(TINY, Path(folder) / "film", StudyInstanceUID=f"1.{number}")
                receipt = receive(store, path.read_bytes(), answer)
                with store.change() as change:
                    sql = "UPDATE films SET status = ?, rank = ?, chance = ? WHERE id = ?"
                    change.run(sql, *ANSWERS[answer], receipt.film)
                    worklist.refresh(change, receipt.study)
        seen, after = [], 0
        while after is not None:
            page = worklist.page(store, "", None, False, after, 2)
            seen, after = seen + page.studies, page.next
        leads = [min(answers, key=list(ANSWERS).index) for answers in reversed(studies)]
        assert [study.lead.source for study in seen] == sorted(leads, key=lambda a: ANSWERS[a][1])
        assert page.counts == {group: len(listed(store, group=group)) for group in worklist.GROUPS}


def test_search_ignores_case_and_accents_and_takes_no_wildcard(store, send):
    send(TINY, PatientName="Müller^Zoë", PatientID="A_1", SpecificCharacterSet="ISO_IR 100")
    send(TINY, PatientName="山田^太郎", PatientID="AB1", SpecificCharacterSet="ISO_IR 192")
    searches = {"zoe MULLER": 1, "Müller, Zoë": 1, "山田": 1, "a_1": 1, "%": 0, "' OR 1": 0}
    assert {text: len(listed(store, text)) for text in searches} == searches
    assert len(listed(store, "2024-02-29")) == len(listed(store, "20240229")) == 2


def test_two_patients_never_share_a_study(store, send):
    for patient in "AAB":
        send(TINY, StudyInstanceUID="1.2", PatientID=patient)
    assert {study.patient_id: study.film_count for study in listed(store)} == {"A": 2, "B": 1}


@pytest.mark.parametrize("change", [{"PatientID": "OTHER"}, {"PatientName": "Other^Pat"}, {}])
def test_a_correction_is_read_again_and_withdraws_the_unsent_result(
    change, store, send, work, chest
):
    assert [send(**same_film()).outcome for _ in range(2)] == ["new", "duplicate"]
    (first,) = work()
    pixels = small(chest) if change else small(chest) // 2
    assert send(pixels, **same_film(), **change).outcome == "corrected"
    (second,) = work()
    assert second.SOPInstanceUID != first.SOPInstanceUID
    assert all(second[name].value == value for name, value in change.items())
    assert "Corrected" in words_of(second)
    (current,) = [study for study in listed(store) if not study.lead.replaced]
    assert current.corrected
    assert current.name == second.PatientName


def test_other_films_under_one_uid_each_keep_their_result(store, send, work, chest):
    for patient, pixels in (("A", small(chest)), ("B", small(chest) // 2), ("A", small(chest))):
        study = f"1.{ord(patient)}"
        send(pixels, SOPInstanceUID="1.2.3", StudyInstanceUID=study, PatientID=patient)
    assert [result.PatientID for result in work()] == ["A", "B"]
    assert not any(study.corrected or study.lead.replaced for study in listed(store))


def test_a_names_trailing_delimiters_make_no_correction(send):
    send(TINY, PatientName="Placeholder^Pat", **same_film())
    assert send(TINY, PatientName="Placeholder^Pat^^^", **same_film()).outcome == "duplicate"


def test_an_upload_undoes_nothing_that_the_pacs_sent(store, send):
    def outcome(patient, for_pacs):
        return send(TINY, for_pacs, PatientID=patient, **same_film()).outcome

    assert outcome("EXPORTED", False) == outcome("WRONG", True) == "new"
    assert outcome("RIGHT", True) == "corrected"
    assert outcome("WRONG", False) == "duplicate"
    assert outcome("ANONYMISED", False) == "new"
    assert outcome("RIGHT", True) == "duplicate"
    current = {study.patient_id for study in listed(store) if not study.lead.replaced}
    assert current == {"RIGHT", "ANONYMISED"}
    assert outcome("WRONG", True) == "corrected"


def test_a_study_that_loses_its_film_to_another_patient_is_unread(store, send, work, tmp_path):
    send(**same_film())
    moved = dcmread(tmp_path / "film")
    moved.StudyInstanceUID, moved.PatientID = "1.9", "OTHER"
    moved.compress(uid.RLELossless, generate_instance_uid=False)
    moved.save_as(content := io.BytesIO())
    lateral = send(TINY, StudyInstanceUID="1.2", ViewPosition="LL")
    assert len(work()) == 1
    with store.change() as change:
        change.run("UPDATE films SET rank = 0 WHERE status = 'ok'")
    assert receive(store, content.getvalue(), "test", True, True).outcome == "corrected"
    assert len(work(settle=3600)) == 1
    _, notice = work()
    assert (notice.PatientID, "Not analysed" in words_of(notice)) == ("PLACEHOLDER-1", True)
    with store.change() as change:
        change.run("DELETE FROM films WHERE id = ?", lateral.film)
        worklist.refresh(change, lateral.study)
    assert [study.group for study in listed(store, "placeholder-1")] == ["uncertain"]


def test_a_header_that_is_damaged_after_the_patient_gets_a_notice(store, work, tmp_path):
    content = film(TINY, tmp_path / "film").read_bytes()
    open_sequence = b"\x40\x00\x75\x02SQ\x00\x00\xff\xff\xff\xff\xfe\xff"
    receive(store, content[: content.index(b"\xe0\x7f\x10\x00")] + open_sequence, "test", True)
    assert "Not analysed" in words_of(*work())


def test_a_film_from_the_viewer_goes_to_the_pacs_only_once_the_pacs_sends_it(send, work):
    send(for_pacs=False, **same_film())
    send(for_pacs=False, ViewPosition="LL")
    assert work() == []
    assert send(**same_film()).outcome == "duplicate"
    assert len(work()) == 1


def test_a_notice_waits_for_the_frontal_film_and_gives_way_to_it(store, send, work):
    receipt = send(StudyInstanceUID="1.2", ViewPosition="LL")
    assert work(settle=3600) == []
    (notice,) = work()
    assert "Not analysed: DICOM gives the view as LL" in words_of(notice)
    (name,) = store.row("SELECT file FROM films WHERE id = ?", receipt.film)
    assert film_picture(store.path(name)).startswith(b"\x89PNG")  # a reader can still see it
    send(StudyInstanceUID="1.2", ViewPosition="RL")
    assert work() == [notice]
    send(StudyInstanceUID="1.2", ViewPosition="PA")
    (result,) = work()
    assert "disregard the earlier notice" in words_of(result)


def test_a_cut_off_film_gets_a_notice_and_its_whole_copy_a_result(store, work, chest, tmp_path):
    dataset = dcmread(film(small(chest), tmp_path / "film"))
    dataset.compress(uid.RLELossless)
    dataset.save_as(content := io.BytesIO())
    receive(store, content.getvalue()[:-999], "test", for_pacs=True)
    assert "truncated" in words_of(*work())
    assert receive(store, content.getvalue(), "test", for_pacs=True).outcome == "corrected"
    assert "Probability of pneumonia" in words_of(*work())


def test_a_fault_on_one_film_is_no_silence(send, work, monkeypatch, caplog):
    def fail(*_):
        raise KeyError(os.environ["PATIENT"])

    monkeypatch.setenv("PATIENT", "Zzyzx")
    monkeypatch.setattr(reading, "result_files", fail)
    send()
    assert "Not analysed: lunglens failed" in words_of(*work())
    assert "KeyError" in caplog.text
    assert "Zzyzx" not in caplog.text


def test_a_full_disk_loses_nothing(store, send, work, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    send()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for attempt in (send, work):
            with pytest.raises(StorageError, match="No space"):
                attempt()
    store.keep_free = 10**18
    with pytest.raises(StorageError, match="full"):
        send()
    assert len(files_in(store)) == len(listed(store)) == 1
    store.keep_free = 0
    assert len(work()) == 1


def test_a_start_settles_what_a_crash_left(store, send):
    send(TINY)
    (kept,) = files_in(store)
    staging = store.folder / ".lunglens-staging"
    kept.rename(staging / kept.name)  # committed, but not yet moved
    (staging / "uncommitted").write_bytes(b"film")
    store.close()
    with closing(Store(store.folder)) as again:
        assert files_in(again) == [kept]


def test_deletion_takes_the_queued_results_too(store, send, work):
    receipt = send()
    work()
    assert len(files_in(store)) == 4
    assert deletion.delete_study(store, receipt.study, "test")
    assert (files_in(store), listed(store), work()) == ([], [], [])


def test_retention_deletes_old_studies_but_owes_no_answer(store, send, work, monkeypatch):
    send(for_pacs=False, PatientID="OLD")
    send(PatientID="UNSENT")
    work()
    later = time.time() + 3 * deletion.DAY
    monkeypatch.setattr(time, "time", lambda: later)
    send(TINY, for_pacs=False, PatientID="NEW")
    assert not deletion.delete_expired(store)
    deletion.set_retention(store, 2, "test")
    assert deletion.delete_expired(store)
    assert {study.patient_id for study in listed(store)} == {"NEW", "UNSENT"}


def test_only_confirmed_labels_export_and_evaluate_takes_them(store, send, work, chest, tmp_path):
    picture = receive(store, encoded(small(chest)), "../../=1+1.png")
    scanned = send(small(chest)[:, ::-1], False, PatientID="=HYPERLINK(1)", PatientAge="006M")
    taken_back = send(for_pacs=False)
    work()
    for receipt, label in ((picture, "normal"), (scanned, "pneumonia"), (taken_back, "normal")):
        labels.set_label(store, receipt.film, label)
    labels.set_label(store, taken_back.film, None)
    assert [study.id for study in listed(store, unconfirmed=True)] == [taken_back.study]
    package = zipfile.ZipFile(io.BytesIO(b"".join(labels.archive(store, labels.confirmed(store)))))
    package.extractall(tmp_path / "export")
    assert list(csv.reader(io.StringIO(package.read("labels.csv").decode()))) == [
        ["image", "label", "patient", "age", "view", "model_answer_shown"],
        ["films/000001.png", "normal", "", "", "", "true"],
        ["films/000002.dcm", "pneumonia", "'=HYPERLINK(1)", "0.5", "", "true"],
    ]
    assert all(sample.path.is_file() for sample in load_dataset(tmp_path / "export").samples)
    done = run("evaluate", tmp_path / "export", "--explained", 0, "--out", tmp_path / "report")
    assert "2 labels were made with the model's answer showing" in done.stderr
    assert json.loads((tmp_path / "report" / "metrics.json").read_text())["films"] == 2


def test_the_schema_migrates_and_refuses_a_newer_one(store, send, monkeypatch):
    send(TINY)
    before = listed(store)
    store.close()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE films ADD later;"])
        with closing(Store(store.folder)) as newer:
            assert listed(newer) == before
            assert newer.rows("SELECT later FROM films")
    with pytest.raises(LunglensError, match="upgrade lunglens"):
        Store(store.folder)


def test_a_folder_that_others_use_is_not_taken_over(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o755)
    (shared / "theirs").touch()
    with pytest.raises(LunglensError, match="a folder of its own"):
        Store(shared)
    assert shared.stat().st_mode & 0o777 == 0o755


def test_a_deflated_file_is_not_inflated_past_the_limit(tmp_path, monkeypatch):
    dataset = dcmread(film(np.zeros((999, 999), np.uint8), tmp_path / "film"))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(content := io.BytesIO())
    assert header.read_header(content.getvalue())
    monkeypatch.setattr(header, "MAX_BYTES", 10**5)
    assert header.read_header(content.getvalue()) is None


def test_the_worklist_tells_of_results_that_the_pacs_has_long_lacked(store, send, work):
    send()
    work()
    assert not worklist.page(store, "", None, False, 0, 1).overdue
    with store.change() as change:
        change.run("UPDATE studies SET received = received - 600")
    assert worklist.page(store, "", None, False, 0, 1).overdue
