"""Drive is mocked: a directory is the runtime's cache, and only a flush copies it to the server."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

import course_utils as cu
from course_utils.analysis.store import StudyStore

PROBLEMS = cu.load_problems(limit=2, level=1)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Colab runs on Linux")


@pytest.fixture
def drive(tmp_path, monkeypatch):
    cache, server = tmp_path / "drive", tmp_path / "server"
    cache.mkdir()
    module = SimpleNamespace(
        flush_and_unmount=Mock(side_effect=lambda: cache.rename(server)),
        mount=Mock(side_effect=lambda mount_point: shutil.copytree(server, mount_point)),
        cache=cache,
        server=server,
    )
    partition = SimpleNamespace(fstype="fuse.drive", mountpoint=str(cache))
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [partition])
    monkeypatch.setitem(sys.modules, "google.colab", Mock())
    monkeypatch.setitem(sys.modules, "google.colab.drive", module)
    monkeypatch.setattr("course_utils.study.results.render_study_report", lambda *_: "report")
    return module


def test_a_finished_study_is_on_the_server_and_drive_is_usable(llama, drive, capsys, monkeypatch):
    monkeypatch.chdir(drive.cache)
    study = cu.run_study(llama, PROBLEMS, "a", written=True)
    assert cu.load_study(drive.server / "a").records == study.records
    assert cu.load_study("a").report == study.report and study.report.exists()
    assert "now stored on Google Drive" in capsys.readouterr().out


def test_an_interrupted_study_is_on_the_server(llama, drive, monkeypatch):
    def append_first_only(store, record, append_record=StudyStore.append_record):
        if record["index"]:
            raise KeyboardInterrupt
        append_record(store, record)

    monkeypatch.setattr(StudyStore, "append_record", append_first_only)
    with pytest.raises(KeyboardInterrupt):
        cu.run_study(llama, PROBLEMS, drive.cache / "a", written=True)
    assert len(cu.load_study(drive.server / "a").records) == 1


@pytest.mark.parametrize("cause", ["open file", "subprocess", "failed flush"])
def test_without_an_upload_the_student_is_told(llama, drive, capsys, monkeypatch, tmp_path, cause):
    if cause == "subprocess":
        monkeypatch.delitem(sys.modules, "google.colab")
    if cause == "failed flush":
        drive.flush_and_unmount.side_effect = ValueError("flush_and_unmount failed")
    with ((drive.cache if cause == "open file" else tmp_path) / "weights").open("w"):
        cu.run_study(llama, PROBLEMS[:1], drive.cache / "a", written=True)
    output = capsys.readouterr().out
    assert "may not be on Google Drive yet" in output and "now stored" not in output
    assert not drive.server.exists()


def test_a_failed_mount_says_that_the_study_is_stored(llama, drive):
    drive.mount.side_effect = ValueError("mount failed")
    with pytest.raises(cu.CourseError, match="is stored on Google Drive, but"):
        cu.run_study(llama, PROBLEMS[:1], drive.cache / "a", written=True)


def test_a_study_outside_drive_is_reported_as_temporary(llama, drive, tmp_path, capsys):
    cu.run_study(llama, PROBLEMS[:1], tmp_path / "a", written=True)
    assert "is lost when this runtime is deleted" in capsys.readouterr().out
    assert not drive.flush_and_unmount.called


def test_a_study_goes_to_drive_only_in_colab_and_only_if_asked(tmp_path, monkeypatch):
    assert cu.study_folder("a", drive=True) == Path("runs/a")
    mount = Mock(side_effect=lambda mount_point: Path(mount_point, "MyDrive").mkdir())
    monkeypatch.setitem(sys.modules, "google.colab", Mock())
    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=mount))
    monkeypatch.setattr("course_utils.study.drive.DRIVE_MOUNT_POINT", tmp_path)
    assert (cu.study_folder("a"), mount.call_count) == (Path("runs/a"), 0)
    for _ in range(2):
        assert cu.study_folder("a", drive=True) == tmp_path / "MyDrive/cot-course/runs/a"
    assert mount.call_count == 1
    for name in ("", "../a", "/a"):
        with pytest.raises(cu.CourseError, match="name must be"):
            cu.study_folder(name, drive=True)
