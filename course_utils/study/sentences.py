"""Record our scores for the sentences of R1's published traces, beside the published scores.

Leave-one-out on whole traces would run millions of tokens. Attention and early answering each cost
about one pass.
"""

import json
import zlib
from pathlib import Path
from typing import Any

from course_utils.analysis.store import translate_write_errors
from course_utils.attribution.attribute import attribute
from course_utils.files import write_atomically
from course_utils.interventions.direct import build_contexts
from course_utils.models.language_model import LanguageModel
from course_utils.progress import track_progress
from course_utils.scoring.answer import AnswerSlot
from course_utils.study.recorded import RECORDED_DIRECTORY, SENTENCES_FILE, SENTENCES_VERSION
from course_utils.traces.tagged import TaggedTrace, load_tagged_traces

SOURCE = "The tags, step_value and resampling are from Bogdan et al. 2025 (MIT licence)."


def record_sentences(
    lm: LanguageModel, work_directory: Path, data_file: str | None, limit: int | None
) -> Path:
    """Score the traces that `work_directory` lacks, and return the file that holds them all."""
    model_name = Path(lm.name).name
    cache_directory = work_directory / model_name / f"r1-sentences-{lm.dtype}"
    tagged_traces = sorted(load_tagged_traces(data_file), key=lambda t: len(t.trace.response))
    selected, rows = tagged_traces[:limit], []
    for tagged in track_progress(selected, "Scoring sentences", len(selected), "traces"):
        path = cache_directory / f"{zlib.crc32(json.dumps(tagged.trace.to_dict()).encode())}.json"
        if not path.exists():
            write_json(path, score_sentences(lm, tagged))
        scores = json.loads(path.read_bytes())
        rows += [row | own for row, own in zip(tagged.rows, scores, strict=True)]

    columns = {name: [row[name] for row in rows] for name in rows[0]}
    output_path = RECORDED_DIRECTORY / model_name / SENTENCES_FILE
    header = {"version": SENTENCES_VERSION, "model": lm.name, "source": SOURCE}
    write_json(output_path, header | {"columns": columns})
    return output_path


def score_sentences(lm: LanguageModel, tagged: TaggedTrace) -> list[dict[str, Any]]:
    """A trace with no answer, or one that exceeds the model's context, gets no scores."""
    trace, count = tagged.trace, len(tagged.rows)
    slot = AnswerSlot.from_trace(lm, trace) if trace.answer is not None else None
    if slot is None or len(slot.tokens) >= lm.context_length:
        return [{"attention": None, "p_answer": None}] * count
    # As in `answer_early`, whose decoding of each forced answer would double the cost.
    later_steps = [range(index + 1, len(trace.steps)) for index in range(count)]
    probabilities = slot.compute_probabilities(lm, build_contexts(slot, later_steps))
    attention = attribute(lm, trace, "attention", "answer").step_scores
    pairs = zip(attention[:count].tolist(), probabilities.tolist(), strict=True)
    return [{"attention": weight, "p_answer": probability} for weight, probability in pairs]


def write_json(path: Path, content: object) -> None:
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(content))
