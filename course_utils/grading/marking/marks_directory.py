"""The stored state of a marks directory, from which every output is derived.

grading.json          the format version, the assignment's name and a hash of the seed
data/results.json     the assignment and the automatic marks, from the last grading run
data/work/ID.json     the answers, code and outputs of one submission
data/hand_marks.json  every revision of every hand mark and rubric item
data/sheets/          each version of hand_marks.csv that was edited outside the grader
"""

from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from course_utils.errors import CourseError
from course_utils.grading.authoring.assignment import Assignment
from course_utils.grading.authoring.seed import hash_seed
from course_utils.grading.marking.records import hash_record, read_record, write_record
from course_utils.grading.marking.results import SubmissionResult
from course_utils.grading.marking.work import Work

MARKS_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Manifest:
    format: int
    assignment: str
    seed: str  # a hash of the seed


@dataclass(frozen=True)
class MarkChange:
    submission: str
    column: str
    old_score: float | None
    new_score: float | None
    reason: str


@dataclass
class GradingRun:
    assignment: Assignment
    results: list[SubmissionResult]  # without hand marks
    changes: list[MarkChange]  # since the previous run
    # The answers and code of earlier runs that have a hand mark, by work hash.
    earlier_work: dict[str, str] = field(default_factory=dict)


class MarksStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.manifest_path = directory / "grading.json"
        self.sheet_path = directory / "hand_marks.csv"
        self.data_directory = directory / "data"
        self.run_path = self.data_directory / "results.json"
        self.history_path = self.data_directory / "hand_marks.json"
        # The server and a regrade can run at the same time. Saving a mark takes only the second
        # lock, so it does not wait while the pages are written.
        self.outputs_lock = FileLock(self.data_directory / "outputs.lock")
        self.marks_lock = FileLock(self.data_directory / "marks.lock")

    def read_manifest(self) -> Manifest:
        if not self.manifest_path.is_file():
            raise CourseError(
                f"{self.directory} is not a marks directory. Pass the --out of `cot-course grade`."
            )
        manifest = read_record(self.manifest_path, Manifest)
        if manifest.format > MARKS_FORMAT_VERSION:
            raise CourseError(
                f"{self.directory} has format {manifest.format}, and this version of the course "
                f"reads up to {MARKS_FORMAT_VERSION}. Update the course."
            )
        return manifest

    def initialize(self, assignment: Assignment, seed: int) -> Path:
        """Return the manifest's path. An existing manifest must name this assignment and seed."""
        manifest = Manifest(MARKS_FORMAT_VERSION, assignment.name, hash_seed(seed))
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise CourseError(
                f"Can't store marks in {self.directory} ({error.strerror}). Choose another --out."
            ) from error
        stored = self.read_manifest() if self.manifest_path.exists() else manifest
        for field_name, is_same in (
            ("assignment", stored.assignment in assignment.accepted_names),
            ("seed", stored.seed == manifest.seed),
        ):
            if not is_same:
                raise CourseError(
                    f"{self.directory} contains marks made with another {field_name}. Use that one "
                    "again (the seed comes from --seed-file), or choose another --out."
                )
        write_record(self.manifest_path, manifest)
        (self.data_directory / "work").mkdir(parents=True, exist_ok=True)
        return self.manifest_path

    def read_run(self) -> GradingRun:
        self.read_manifest()
        if not self.run_path.exists():
            raise CourseError(
                f"{self.directory} has no stored answers: it was graded by an earlier version, or "
                f"grading was stopped. Run `cot-course grade` again with --out {self.directory}. "
                "The hand marks are kept."
            )
        return read_record(self.run_path, GradingRun)

    def save_work(self, result: SubmissionResult, work: Work) -> None:
        """Files are named by content, so a stopped regrade leaves the previous run intact."""
        result.work_id, result.work_hashes = hash_record([result.name, work]), work.hashes
        write_record(self.get_work_path(result.work_id), work)

    def read_work(self, result: SubmissionResult) -> Work | None:
        return read_record(self.get_work_path(result.work_id), Work) if result.work_id else None

    def get_work_path(self, work_id: str) -> Path:
        return self.data_directory / "work" / f"{work_id}.json"

    def delete_unused_work(self, run: GradingRun) -> None:
        used_paths = {self.get_work_path(result.work_id) for result in run.results}
        for path in set((self.data_directory / "work").glob("*.json")) - used_paths:
            path.unlink()
