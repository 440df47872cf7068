"""The result of an attribution method, and its JSON file format."""

import json
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from jaxtyping import Bool, Float

from course_utils.displayable import Displayable
from course_utils.errors import CourseError
from course_utils.files import write_atomically
from course_utils.traces.tokens import Tokens
from course_utils.traces.trace import Trace
from course_utils.traces.unit_names import get_unit_names

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_NAME, FORMAT_VERSION = "cot-course attribution", 1
Matrix = Float[np.ndarray, "unit target"]


class Details(TypedDict, total=False):
    """What a method reports beside its scores."""

    question: bool  # False if the question's sentences were not scored
    measured: list[bool]  # for each unit, from a method that scores only some
    masks: Bool[np.ndarray, "mask unit"]  # AttriCoT's fit
    intercepts: Float[np.ndarray, " target"]
    blank: bool
    contrast: str | bool | None
    convergence_error: list[float]  # integrated gradients, for each target
    difference: list[float]
    point_counts: list[int]
    return_rates: list[float | None]  # the total effect, for each step
    flip_rates: list[float | None]  # corruption; None for a step that can't be corrupted
    different_counts: list[int]  # resampling: the samples whose new step means something else


@dataclass(frozen=True, eq=False)
class Scores:
    """What a method's function returns."""

    matrix: Matrix
    token_scores: Float[np.ndarray, "token target"] | None = None
    details: Details = field(default_factory=lambda: Details())


@dataclass(frozen=True, eq=False)
class Attribution(Displayable):
    """Each unit's effect on each target, for one trace."""

    method: str
    model: str
    trace: Trace = field(repr=False)
    targets: list[int]  # each column's index among the T output units
    matrix: Matrix = field(repr=False)  # A over B, and 0 where the source is not before the target
    tokens_run: int  # excludes tokens that earlier calls had cached
    seconds: float
    token_scores: Float[np.ndarray, "token target"] | None = field(default=None, repr=False)
    details: Details = field(default_factory=lambda: Details(), repr=False)
    tokens: Tokens | None = field(default=None, repr=False)  # the rows of `token_scores`

    @property
    def covers_question(self) -> bool:
        """Whether the question's sentences were scored. If not, A holds only zeros."""
        return self.details.get("question", True)

    @property
    def coverage(self) -> Details:
        """The details that say which units were scored."""
        coverage = Details(question=self.covers_question)
        if "measured" in self.details:
            coverage["measured"] = self.details["measured"]
        return coverage

    @property
    def measured(self) -> Bool[np.ndarray, " unit"]:
        """Whether each unit was scored as a source. If not, its row of `matrix` holds zeros."""
        measured = np.array(self.details.get("measured", [True] * self.trace.n_units))
        measured[: self.trace.n_inputs] &= self.covers_question
        return measured

    @property
    def has_score(self) -> Bool[np.ndarray, "unit target"]:
        """Marks the entries of `matrix` whose source is measured and precedes the target."""
        return build_causal_mask(self.trace, self.targets) & self.measured[:, None]

    @property
    def A(self) -> Matrix:
        """The effects of the question's sentences."""
        return self.matrix[: self.trace.n_inputs]

    @property
    def B(self) -> Matrix:
        """The effects of the steps."""
        return self.matrix[self.trace.n_inputs :]

    def scores_for(self, target: int) -> Float[np.ndarray, " source"]:
        """Return the scores of all units before `target`, an index among the T output units."""
        if target not in self.targets:
            raise CourseError(
                f"This result has the targets {self.targets}, and not {target}. "
                'Call attribute with targets="all".'
            )
        return self.matrix[: self.trace.n_inputs + target, self.targets.index(target)]

    def get_comparable_scores(self, target: int) -> Float[np.ndarray, " source"]:
        """Return `scores_for(target)`, with the units that were not measured below all others."""
        scores = self.scores_for(target)
        return np.where(self.measured[: len(scores)], scores, scores.min(initial=0) - 1)

    def ranking(self, target: int) -> list[int]:
        """Return the units before `target`, from the highest signed score to the lowest."""
        return np.argsort(-self.get_comparable_scores(target), kind="stable").tolist()

    @property
    def step_scores(self) -> Float[np.ndarray, " step"]:
        """Each step's score for the answer."""
        self.trace.require_answer()
        return self.scores_for(self.trace.n_outputs - 1)[self.trace.n_inputs :]

    @property
    def comparable_step_scores(self) -> Float[np.ndarray, " step"]:
        """`step_scores`, with the steps that were not measured below all others."""
        self.trace.require_answer()
        return self.get_comparable_scores(self.trace.n_outputs - 1)[self.trace.n_inputs :]

    def get_top_steps(self, k: int) -> list[int]:
        """Return the indices of the k steps with the highest scores for the answer."""
        if k < 1:
            raise CourseError(f"k must be at least 1, not {k}.")
        return np.argsort(-self.comparable_step_scores, kind="stable")[:k].tolist()

    def get_other_steps(self, k: int) -> list[int]:
        """Return the indices of all steps except the top k."""
        return sorted(set(range(len(self.step_scores))) - set(self.get_top_steps(k)))

    @property
    def top_step(self) -> int:
        """The step that the answer depends on most, as an index into `trace.steps`."""
        if not len(self.step_scores):
            raise CourseError("This trace has an answer and no steps, so there is no top step.")
        return self.get_top_steps(1)[0]

    def validate_trace(self, trace: Trace) -> None:
        if trace.units != self.trace.units:
            raise CourseError("This result is for another trace. Call attribute on this one.")

    def to_dataframe(self) -> "DataFrame":
        """Return the matrix with named sources and targets, and NaN where nothing was scored."""
        import pandas

        names, n_inputs = get_unit_names(self.trace), self.trace.n_inputs
        return pandas.DataFrame(
            np.where(self.has_score, self.matrix, np.nan),
            index=pandas.Index(names, name="source"),
            columns=pandas.Index([names[n_inputs + t] for t in self.targets], name="target"),
        )

    def save(self, path: str | Path) -> Path:
        """Write the result and its trace as JSON, for `load_attribution`, and return the path.

        Raises:
            CourseError: If the file cannot be written.
        """
        path = Path(path).expanduser()
        stored = {"format": FORMAT_NAME, "version": FORMAT_VERSION, **convert_to_json(self)}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(stored, default=convert_to_json))
        except OSError as error:
            raise CourseError(f"Can't write {path}: {error.strerror}.") from error
        return path


def convert_to_json(value: Any) -> Any:
    if isinstance(value, Trace):
        return value.to_dict()
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return value.tolist()  # a NumPy array or scalar


def load_attribution(path: str | Path) -> Attribution:
    """Read a result that `Attribution.save` wrote. It needs no model.

    Args:
        path: The JSON file.

    Returns:
        The result, with its trace.

    Raises:
        CourseError: If the file is missing, is not a saved attribution, or has a newer version.
    """
    try:
        stored = json.loads(Path(path).expanduser().read_bytes())
        if stored.pop("format") != FORMAT_NAME:
            raise KeyError("format")
        version = stored.pop("version")
        result = restore_attribution(stored) if version == FORMAT_VERSION else None
    except OSError as error:
        raise CourseError(f"Can't read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CourseError(
            f"{path} is not a complete file from Attribution.save ({error!r}). Save it again."
        ) from error
    if result is None:
        raise CourseError(
            f"{path} has format version {version!r}, and this kit reads version {FORMAT_VERSION}. "
            "Upgrade the kit."
        )
    return result


def restore_attribution(stored: dict[str, Any]) -> Attribution:
    def restore_arrays(values: dict[str, Any], *keys: str) -> dict[str, Any]:
        return values | {key: np.array(values[key]) for key in keys if values.get(key) is not None}

    stored = restore_arrays(stored, "matrix", "token_scores")
    stored["trace"] = Trace.from_dict(stored["trace"])
    shape = (stored["trace"].n_units, len(stored["targets"]))
    stored["matrix"] = np.asarray_chkfinite(stored["matrix"], dtype=float).reshape(shape)
    if len(stored["details"].get("measured", stored["matrix"])) != shape[0]:
        raise ValueError(f"measured must have {shape[0]} items")
    stored["details"] = restore_arrays(stored["details"], "masks", "intercepts")
    if tokens := stored["tokens"]:
        tokens = restore_arrays(tokens, "ids", "unit", "scored")
        tokens["texts"] = tuple(tokens["texts"])
        stored["tokens"] = Tokens(**tokens)
    return Attribution(**stored)


def build_causal_mask(trace: Trace, targets: list[int]) -> Bool[np.ndarray, "unit target"]:
    """Mark where a unit comes before a target, and so can affect it."""
    return np.arange(trace.n_units)[:, None] < trace.n_inputs + np.array(targets)
