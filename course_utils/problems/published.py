"""Public chains that other models wrote: REVEAL's and ProcessBench's, with labels, and R1's."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from course_utils.problems.problem import GivenChain, Problem
from course_utils.problems.public import build_download_error, download_rows, load_public_dataset
from course_utils.problems.sampling import order_stratified
from course_utils.problems.tables import Row, read_rows

ROLLOUTS_HUB_ID = "uzaymacar/math-rollouts"


def load_reveal(path: Path | None = None, sample_seed: int = 0) -> list[Problem]:
    """A row is a step with one piece of evidence, so steps repeat. There are no gold answers."""
    known_columns = ("question", "answer_id", "step_idx", "step")
    rows = (
        read_rows(path, known_columns)
        if path
        else download_rows("google/reveal", None, "eval", gated=True)
    )
    chains: dict[tuple[str, str], dict[int, Row]] = defaultdict(dict)
    for row in rows:
        if not row["step_idx"].isdigit():
            raise row.build_error(f"needs a whole number for step_idx, not {row['step_idx']!r}.")
        steps, index = chains[row["question_id"], row["answer_id"]], int(row["step_idx"])
        if index not in steps or row.get("is_final_rated_evidence_for_step", "").lower() == "true":
            steps[index] = row

    entries = []
    for (question_id, answer_id), by_index in chains.items():
        ordered = [by_index[index] for index in sorted(by_index)]
        text = number_steps(row["step"] for row in ordered)
        labels = tuple(map(get_reveal_step_verdict, ordered))
        given = GivenChain(text, ordered[0].get("answer_model", ""), labels)
        problem_id = f"reveal-{question_id}-{answer_id}"
        problem = Problem(problem_id, ordered[0]["question"], None, given=given)
        entries.append((problem_id, f"{ordered[0].get('dataset')} {given.author}", problem))
    return order_stratified(entries, sample_seed)


def number_steps(steps: Iterable[str]) -> str:
    """Numbered lines keep a dataset's step boundaries, and so its labels."""
    return "\n".join(f"Step {n}: {' '.join(step.split())}" for n, step in enumerate(steps, start=1))


def get_reveal_step_verdict(row: Row) -> str | None:
    """A logical step has a correctness label, a factual step an attribution label, or both."""
    labels = (row.get_text(column) for column in ("correctness_label", "attribution_label"))
    return ", ".join(filter(None, labels)) or None


def load_processbench(
    path: Path | None = None, sample_seed: int = 0, gold_path: Path | None = None
) -> list[Problem]:
    """ProcessBench's GSM8K split (Zheng et al. 2024). It has no gold answers, but GSM8K does."""
    rows = (
        read_rows(path, ("problem", "steps", "label"))
        if path
        else download_rows("Qwen/ProcessBench", None, "gsm8k", gated=False)
    )
    gsm8k = load_public_dataset("gsm8k", None, gold_path) if gold_path or not path else []
    gold_answers = {tuple(problem.question.split()): problem.answer for problem in gsm8k}
    entries = []
    for row in rows:
        steps, label = row["steps"], row["label"].removesuffix(".0")
        if not (isinstance(steps, list) and label in map(str, range(-1, len(steps)))):
            raise row.build_error(
                "needs a list of steps, and a label that is the index of one of them or -1."
            )
        # Only the first error is labelled, so the steps after it have no verdict.
        verdicts = (
            ["correct"] * len(steps) if label == "-1" else ["correct"] * int(label) + ["incorrect"]
        )
        labels = (*verdicts, *[None] * (len(steps) - len(verdicts)))
        given = GivenChain(number_steps(map(str, steps)), row.get("generator", ""), labels)
        gold = gold_answers.get(tuple(row["problem"].split()))
        problem = Problem(f"processbench-{row['id']}", row["problem"], gold, given=given)
        entries.append((problem.id, str(label == "-1"), problem))
    return order_stratified(entries, sample_seed)


def load_r1_traces(path: Path | None = None, sample_seed: int = 0) -> list[Problem]:
    """R1-Distill's traces on MATH, from Thought Anchors (Bogdan et al. 2025)."""
    entries = []
    for row in read_r1_rows(path):
        problem = convert_r1_row(row)
        entries.append((problem.id, f"{row['model']} {row['is_correct'].lower()}", problem))
    return order_stratified(entries, sample_seed)


def read_r1_rows(path: Path | None, with_sentences: bool = False) -> list[Row]:
    if path is None or path.is_dir():
        return read_rollout_rows(path or download_rollouts(with_sentences), with_sentences)
    return read_rows(path, ("problem", "trace"))


def convert_r1_row(row: Row) -> Problem:
    problem_id = f"r1-{row['model']}-{row['problem_id']}-{row['is_correct'].lower()}"
    given = GivenChain(row["trace"], row["model"])
    return Problem(problem_id, row["problem"], row["gold"], "math", given=given)


def download_rollouts(with_sentences: bool) -> Path:
    from huggingface_hub import snapshot_download

    names = ["problem", "base_solution", *(["chunks_labeled"] if with_sentences else [])]
    patterns = [f"*_base_solution/*/{name}.json" for name in names]
    try:
        return Path(
            snapshot_download(ROLLOUTS_HUB_ID, repo_type="dataset", allow_patterns=patterns)
        )
    except Exception as error:  # as in `download_rows`
        raise build_download_error(ROLLOUTS_HUB_ID, False, error) from error


def read_rollout_rows(directory: Path, with_sentences: bool) -> list[Row]:
    """The layout is MODEL/SAMPLING/(in)correct_base_solution/PROBLEM/."""
    rows = []
    for file in sorted(directory.glob("*/*/*correct_base_solution/*/base_solution.json")):
        model, _, verdict, problem_id, _ = file.relative_to(directory).parts
        problem = Row(json.loads(file.with_name("problem.json").read_bytes()), str(file.parent))
        cells = {
            "model": model,
            "problem_id": problem_id,
            "is_correct": verdict.startswith("correct"),
            "problem": problem["problem"],
            "gold": problem["gt_answer"],
            "trace": json.loads(file.read_bytes()).get("solution"),
        }
        if with_sentences and (sentences := file.with_name("chunks_labeled.json")).exists():
            cells["sentences"] = json.loads(sentences.read_bytes())
        rows.append(Row(cells, str(file)))
    return rows


PUBLISHED: dict[str, Callable[..., list[Problem]]] = {
    "reveal": load_reveal,
    "processbench": load_processbench,
    "r1-traces": load_r1_traces,
}
