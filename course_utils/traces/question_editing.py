"""Put a trace's chain under another question, such as a translation of its own."""

from dataclasses import replace

from course_utils.errors import CourseError
from course_utils.problems.numerals import validate_language
from course_utils.problems.problem import Problem
from course_utils.traces.trace import MAX_CHARACTERS, Trace


def replace_question(
    trace: Trace, question: str | Problem, *, language: str | None = None
) -> Trace:
    """Return a copy of the trace in which only the question differs.

    The instructions, the worked example, the response's tokens and its division into steps stay,
    so `agreement` can compare the two traces' attributions.

    Args:
        trace: The trace whose chain is kept.
        question: The new question's text, or a problem, whose language and gold answer are used.
        language: The new question's language code. By default the problem's, or else the trace's.

    Returns:
        The new trace.

    Raises:
        CourseError: If `question` is empty, too long or of another type, or `language` is unknown.
    """
    gold = trace.gold
    if isinstance(question, Problem):
        gold, language = question.answer, language or question.language
        question = question.question
    if not (isinstance(question, str) and question.strip()):
        raise CourseError(f"question must be a problem or a non-empty text, got {question!r}.")
    if len(question) + len(trace.response) > MAX_CHARACTERS:
        raise CourseError(f"A trace can have {MAX_CHARACTERS:,} characters. Shorten question.")
    validate_language(language := language or trace.language)
    result = replace(trace, question=question, gold=gold, language=language)
    # The parser reads the question too, so parsing again could divide the chain differently.
    return result.with_units(result.question_units, trace.layout)
