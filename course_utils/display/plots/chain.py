"""Draw a chain's text on Matplotlib axes, shaded by its scores."""

import re
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from course_utils.attribution.result import Attribution
from course_utils.display.graphemes import split_graphemes
from course_utils.display.palette import GREY
from course_utils.display.plots.style import get_foreground_color, get_or_create_axes, set_title
from course_utils.display.shading import (
    ChainRow,
    Granularity,
    ScoredSpan,
    Target,
    build_scored_rows,
    describe_color_scale,
)
from course_utils.display.text_shaping import shape_text

# Lengths are in ems and are data coordinates, so the text scales with the axes and cannot overflow.
LEFT_MARGIN, TEXT_WIDTH, TOTAL_WIDTH, LINE_HEIGHT = 4.8, 50, 62.5, 1.7


def plot_chain(
    result: Attribution, target: Target = None, by: Granularity = "step", ax: Axes | None = None
) -> Axes:
    """Draw a chain, with each step or token shaded by its score for one target.

    Args:
        result: A result of `attribute`.
        target: An index among the steps and the answer, or "answer". By default, the last target
            that `result` has, which is usually the answer.
        by: "step" shades whole units, and "token" shades each token.
        ax: The axes to draw on. By default, a new figure's.

    Returns:
        The axes.

    Raises:
        CourseError: If `result` has no scores for `target`, or none for tokens with by="token".
    """
    text_paths, background_paths, background_colors = [], [], []

    def add_text(text: str, x: float, line_index: int) -> None:
        translation = Affine2D().translate(x, 0.5 - LINE_HEIGHT * (line_index + 1))
        text_paths.append(shape_text(text).path.transformed(translation))

    def add_background(color: str, x: float, line_index: int, width: float, lines: int) -> None:
        transform = Affine2D().scale(width, 0.12 - LINE_HEIGHT * lines)
        transform.translate(x, -0.06 - LINE_HEIGHT * line_index)
        background_paths.append(Path.unit_rectangle().transformed(transform))
        background_colors.append(color)

    rows, line_count = build_scored_rows(result, target, by), 0
    for row in rows:
        score_text, line_offset = "target" if row.is_target else row.score_text, 0
        add_text(row.name, LEFT_MARGIN - 0.8 - shape_text(row.name).width, line_count)
        add_text(score_text, TOTAL_WIDTH - 0.4 - shape_text(score_text).width, line_count)
        for span, x, line_offset in wrap_row_text(row):
            position = LEFT_MARGIN + x, line_count + line_offset
            add_text(span.text, *position)
            if span.score:
                add_background(span.color, *position, shape_text(span.text).width, lines=1)
        add_background(row.color, 0, line_count, TOTAL_WIDTH, lines=line_offset + 1)
        line_count += line_offset + 1
        if row.unit_index == result.trace.n_inputs - 1:
            question_line_count = line_count

    ax = get_or_create_axes(ax, 8.5, 0.6 + 8.4 * LINE_HEIGHT * line_count / TOTAL_WIDTH)
    layers = (background_paths, background_colors), (text_paths, get_foreground_color())
    for paths, colors in layers:
        ax.add_collection(PathCollection(paths, facecolors=colors, lw=0, snap=False), autolim=False)
    ax.axhline(-LINE_HEIGHT * question_line_count, color=GREY, linewidth=0.8)
    ax.set(xlim=(0, TOTAL_WIDTH), ylim=(-LINE_HEIGHT * line_count, 0), aspect="equal", anchor="N")
    ax.set_axis_off()
    set_title(ax, f"{result.method}, {result.model}\n{describe_color_scale(rows)}")
    return ax


def wrap_row_text(row: ChainRow) -> Iterator[tuple[ScoredSpan, float, int]]:
    """Yield each word or token with its x position and its line index within the row."""
    x, line_index = 0.0, 0
    words = [ScoredSpan(word, 0.0) for word in re.findall(r"\s*\S+", row.text)]
    for span in row.token_spans or words:
        text = re.sub(r"\s+", " ", span.text)
        # Chinese and Thai have no spaces, so a long word may break between any two graphemes.
        is_long = shape_text(text).width > TEXT_WIDTH / 4
        for fragment in split_graphemes(text) if is_long else [text]:
            if x + shape_text(fragment).width > TEXT_WIDTH:
                x, line_index, fragment = 0.0, line_index + 1, fragment.lstrip()
            yield ScoredSpan(fragment, span.score), x, line_index
            x += shape_text(fragment).width
