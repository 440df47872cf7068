import subprocess
import sys
import zipfile

from broken_links import find_broken_links
from conftest import ROOT


def test_the_wheel_alone_gives_the_lessons_and_their_recorded_runs(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert list(site.glob("course_utils/materials/data/recorded/*/practice/records.jsonl"))
    assert not list(site.rglob("solutions")) and not list(site.rglob("runs"))

    (edited_notebook := tmp_path / "work/notebooks/00_quick_tour.ipynb").parent.mkdir(parents=True)
    edited_notebook.write_text("my notes")
    copy = [sys.executable, "-m", "course_utils", "copy", tmp_path / "work"]
    subprocess.run(copy, cwd=site, check=True)
    assert edited_notebook.read_text() == "my notes"
    edited_notebook.unlink()
    subprocess.run(copy, cwd=site, check=True)
    assert find_broken_links(tmp_path / "work") == []
    for directory in ("notebooks", "assignments"):
        actual, expected = (
            sorted(path.name for path in (root / directory).glob("*.ipynb"))
            for root in (tmp_path / "work", ROOT)
        )
        assert actual == expected
    assert not list(site.rglob("instructors.md"))


def test_comparing_recorded_runs_does_not_import_torch(tmp_path):
    code = "import course_utils as cu; cu.compare([cu.recorded('practice')]).save('page.html')"
    command = [sys.executable, "-c", f"{code}; import sys; print('torch' in sys.modules)"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "False\n"
