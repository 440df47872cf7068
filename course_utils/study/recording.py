"""Run a recorded study, and export it to the kit's data directory."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from course_utils.analysis.rows import TEXT_COLUMNS
from course_utils.analysis.store import serialize_records, translate_write_errors
from course_utils.files import write_atomically
from course_utils.models.engine import BATCH_SIZE
from course_utils.models.language_model import LanguageModel
from course_utils.problems import load_problems
from course_utils.problems.catalogue import MGSM_LANGUAGES
from course_utils.study.recorded import RECORDED_DIRECTORY
from course_utils.study.results import Study
from course_utils.study.run import run_study

TRIAL_METHODS = (
    "attricot-2x",
    "attricot-guided",
    "thought-anchors",
    "attention",
    "prompting",
    "shapley",
    "saliency",
)

# Each holds a label of the dataset, or lets one be inferred.
GATED_COLUMNS = ("label", "correct", "direct_correct", "gold_digest")


@dataclass(frozen=True)
class RecordingConfig:
    dataset: str
    limit: int
    problem_options: dict[str, Any] = field(default_factory=dict)
    study_options: dict[str, Any] = field(default_factory=dict)
    tests: tuple[str, ...] = ()
    gated: bool = False


RECORDING_CONFIGS = {
    "practice": RecordingConfig("practice", 32),
    "trial": RecordingConfig(
        "practice", 60, {"level": 1}, {"written": True, "methods": TRIAL_METHODS}
    ),
    "facts": RecordingConfig("facts", 24),
    "gsm8k": RecordingConfig("gsm8k", 100, {}, {"samples": 2}, ("corruption", "signals")),
    "strategyqa": RecordingConfig("strategyqa", 30),
    **{f"mgsm-{code}": RecordingConfig("mgsm", 50, {"language": code}) for code in MGSM_LANGUAGES},
    "reveal": RecordingConfig("reveal", 100, gated=True),
    "r1-traces": RecordingConfig("r1-traces", 6, study_options={"max_units": 30}),
}


def record_study(
    lm: LanguageModel,
    name: str,
    work_directory: Path,
    data_file: str | None = None,
    limit: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Path:
    """Run or resume the study `name` in `work_directory`, and return its exported directory."""
    config = RECORDING_CONFIGS[name]
    count = limit or config.limit
    if name == "r1-traces":  # the shortest, since the cost grows with the length
        all_problems = load_problems(name, path=data_file)
        problems = sorted(all_problems, key=lambda p: len(p.given.text if p.given else ""))[:count]
    else:
        problems = load_problems(
            config.dataset, limit=count, path=data_file, **config.problem_options
        )
    relative_path = Path(Path(lm.name).name, name)
    options = {"batch_size": batch_size, "tests": config.tests, **config.study_options}
    study = run_study(lm, problems, work_directory / relative_path, **options)
    with translate_write_errors(RECORDED_DIRECTORY):
        with_texts = config.dataset in ("practice", "facts")  # the course wrote these
        export_study(study, RECORDED_DIRECTORY / relative_path, with_texts, config.gated)
    return RECORDED_DIRECTORY / relative_path


def export_study(
    study: Study, output_directory: Path, with_texts: bool, gated: bool = False
) -> None:
    """A public dataset's texts may not be redistributed, nor a gated one's ids and labels."""
    settings = {**study.settings, "first_problem": None} if gated else study.settings
    output_directory.mkdir(parents=True, exist_ok=True)
    write_atomically(output_directory / "settings.json", json.dumps(settings, indent=2))
    if with_texts:
        write_atomically(output_directory / "records.jsonl", serialize_records(study.records))
        return
    tables = {
        "rows": remove_dataset_text_columns(study.rows),
        "step_rows": remove_dataset_text_columns(study.step_rows),
    }
    if gated:
        ids = {row["id"]: f"{study.name}-{index}" for index, row in enumerate(study.rows)}
        tables = {name: [redact_row(row, ids) for row in rows] for name, rows in tables.items()}
    summary = {**study.summary, "settings": settings}
    write_atomically(output_directory / "scores.json", json.dumps({"summary": summary, **tables}))


def remove_dataset_text_columns(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{key: value for key, value in row.items() if key not in TEXT_COLUMNS} for row in rows]


def redact_row(row: dict[str, Any], new_ids: dict[str, str]) -> dict[str, Any]:
    """The summary keeps only aggregates by label and by correctness."""
    return row | {"id": new_ids[row["id"]]} | {key: None for key in GATED_COLUMNS if key in row}
