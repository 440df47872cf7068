"""Automatic grading of one notebook."""

import builtins
import re
from dataclasses import dataclass

from course_utils.grading.authoring.answer_key import AnswerKey
from course_utils.grading.authoring.assignment import Assignment, Exercise
from course_utils.grading.checks.cases import (
    evaluate_case_groups,
    find_failed_indices,
    find_likely_mistake,
    is_unimplemented,
)
from course_utils.grading.checks.public_run import (
    PublicRun,
    has_package_error,
    list_cell_errors,
    run_public_cases,
)
from course_utils.grading.execution.imports import COURSE_PACKAGE, PackageUseError
from course_utils.grading.execution.notebooks import (
    Notebook,
    find_assignment_names,
    get_cell_sources,
)
from course_utils.grading.execution.outcomes import NOT_TESTED, WORKER_STOPPED, Outcome
from course_utils.grading.execution.runner import CPU_TIMEOUT_SECONDS, NotebookRunner
from course_utils.grading.execution.sandbox import Sandbox
from course_utils.grading.marking.results import Mark, SubmissionResult

MAX_NOTES = 20
# Gradescope stops an autograder after 10 minutes by default, and then gives 0.
SUBMISSION_TIMEOUT_SECONDS = 480.0
PUBLIC_GROUP_LABEL = "the public cases"
FLAG_INVALID_CODE = "invalid code"
FLAG_REVIEW = "review"
FLAG_USES_PACKAGE = f"uses {COURSE_PACKAGE}"
FLAG_NOT_TESTED = "not tested"
FLAG_NOTHING_ATTEMPTED = "nothing attempted"
# These errors can come from the grader's environment, and not from the student's reasoning.
ENVIRONMENT_ERRORS = {
    *(WORKER_STOPPED, "NameError", "ImportError", "ModuleNotFoundError"),
    *("FileNotFoundError", "PermissionError", "OSError", "MemoryError", "EOFError"),
}


@dataclass(frozen=True)
class Grader:
    assignment: Assignment
    keys: dict[str, AnswerKey]
    sandbox: Sandbox
    cpu_timeout_seconds: float = CPU_TIMEOUT_SECONDS
    timeout_seconds: float = SUBMISSION_TIMEOUT_SECONDS  # grows with a longer CPU timeout

    def grade_notebook(self, submission_name: str, notebook: Notebook) -> SubmissionResult:
        if reason := self.detect_wrong_assignment(notebook):
            return SubmissionResult(submission_name, "wrong assignment", [reason])
        timeout = self.timeout_seconds * max(1, self.cpu_timeout_seconds / CPU_TIMEOUT_SECONDS)
        with NotebookRunner(
            notebook, self.sandbox, self.cpu_timeout_seconds, self.keys, timeout
        ) as runner:
            # Collect all text for the feedback before any hidden input is sent to the worker.
            public_runs = {}
            for index, (name, key) in enumerate(self.keys.items()):
                time_share = 1 / (len(self.keys) - index + 1)  # One share is kept in reserve.
                public_runs[name] = run_public_cases(
                    runner, notebook, name, key["parameters"], key["public"], time_share
                )
            cell_errors = list_cell_errors(runner)[:MAX_NOTES]
            hidden_outcomes = self.run_hidden_cases(runner, public_runs)

        result = SubmissionResult(submission_name)
        flags = [FLAG_INVALID_CODE] if runner.code.syntax_errors and self.keys else []
        for exercise in self.assignment.exercises:
            name = exercise.function_name
            mark = self.build_mark(exercise, public_runs[name], hidden_outcomes[name])
            result.marks[name] = mark
            if mark.score < mark.max_score:
                flag, cause = diagnose_lost_marks(mark, public_runs[name], hidden_outcomes[name])
                flags += [flag] if flag else []
                result.notes += [f"{name}: {cause}"] if cause else []
        if result.marks and not any(mark.is_attempted for mark in result.marks.values()):
            flags.append(FLAG_NOTHING_ATTEMPTED)
        result.flags += dict.fromkeys(flags)
        result.notes += cell_errors
        return result

    def run_hidden_cases(
        self, runner: NotebookRunner, public_runs: dict[str, PublicRun]
    ) -> dict[str, list[Outcome]]:
        """Run one group at a time. An exercise that hangs or crashes goes to the end of the queue.

        So the time before the deadline goes first to the exercises that terminate.
        """
        outcomes, queue = {}, {}
        for name, key in self.keys.items():
            first_outcome = public_runs[name].outcomes[0]
            outcomes[name] = [first_outcome] * len(key["group_labels"])
            # If the worker ended on the first public case, skip the hidden ones and their timeouts.
            if first_outcome.get("error") not in (WORKER_STOPPED, NOT_TESTED):
                queue[name] = list(dict.fromkeys(key["group_labels"]))
        while queue:
            name = next(iter(queue))
            key, group_label = self.keys[name], queue[name].pop(0)
            indices = [i for i, label in enumerate(key["group_labels"]) if label == group_label]
            inputs = [key["hidden"]["inputs"][index] for index in indices]
            actual = runner.call_function(name, inputs, public_runs[name].version, 1 / len(queue))
            for index, outcome in zip(indices, actual, strict=True):
                outcomes[name][index] = outcome
            if not queue[name]:
                del queue[name]
            elif not runner.worker:
                queue[name] = queue.pop(name)
        return outcomes

    def build_mark(self, exercise: Exercise, public: PublicRun, actual: list[Outcome]) -> Mark:
        key = self.keys[exercise.function_name]
        passed = evaluate_case_groups(key["hidden"], key["group_labels"], actual)
        group_failures = {label: "" if passed[label] else "a wrong result" for label in passed}
        for label, outcome in zip(key["group_labels"], actual, strict=True):
            if "error" in outcome:
                group_failures[label] = format_redacted_error(outcome)
        passed_count = sum(passed.values())
        # A function that fails a public case loses at least one group's share.
        if passed_count == len(passed) and find_failed_indices(key["public"], public.outcomes):
            passed_count -= 1
            group_failures[PUBLIC_GROUP_LABEL] = "a wrong result"
        return Mark(
            score=round(exercise.points * passed_count / len(passed), 2),
            max_score=exercise.points,
            public_report=public.report,
            group_failures=group_failures,
            likely_mistake=find_likely_mistake(key["hidden"], actual),
            is_attempted=not is_unimplemented(public.outcomes),
        )

    def detect_wrong_assignment(self, notebook: Notebook) -> str | None:
        """Return the reason why `notebook` is not a copy of this assignment, or None."""
        code = "\n".join(get_cell_sources(notebook, "code"))
        markdown = "\n".join(get_cell_sources(notebook, "markdown"))
        declared_names = find_assignment_names(notebook)
        defined_count = sum(bool(re.search(rf"\b(def {f}\b|{f} =)", code)) for f in self.keys)
        if defined_count > len(self.keys) / 2:
            return None
        if any(name in declared_names for name in self.assignment.accepted_names):
            if sum(f'"{name}"' in code for name in self.keys) >= len(self.keys) / 2:
                return None  # Its public checks have these exercises.
            return (
                f"This is a version of {self.assignment.name} that has other exercises. "
                "Grade it with the solution notebook of that version."
            )
        if declared_names:
            return f"This is {declared_names[0]}, and not {self.assignment.name}."
        titles = [question.title for question in self.assignment.questions]
        titles += [] if self.keys else [self.assignment.title]
        if defined_count or any(title in markdown for title in titles):
            return None
        return f"It has none of the exercises or questions of {self.assignment.name}."


def diagnose_lost_marks(
    mark: Mark, public: PublicRun, hidden_outcomes: list[Outcome]
) -> tuple[str | None, str | None]:
    """Return the flag and the note for an exercise that lost marks. Neither holds hidden inputs."""
    outcomes = [*public.outcomes, *hidden_outcomes]
    if public.uses_package or has_package_error(outcomes):
        return FLAG_USES_PACKAGE, f"It uses {COURSE_PACKAGE}, which an exercise may not do."
    if any(outcome.get("error") == NOT_TESTED for outcome in outcomes):
        return FLAG_NOT_TESTED, "The time for this notebook ran out before all its cases had run."
    causes = list(public.warnings)
    errors = [outcome for outcome in outcomes if outcome.get("error") in ENVIRONMENT_ERRORS]
    if errors:
        causes.insert(0, f"It did not run to its end: {format_redacted_error(errors[0])}.")
    if causes:
        return FLAG_REVIEW, " ".join(causes)
    if mark.is_attempted and not mark.score:
        failures = ", ".join(dict.fromkeys(filter(None, mark.group_failures.values())))
        return None, f"0 marks, because every group of cases had {failures}."
    return None, None


def format_redacted_error(outcome: Outcome) -> str:
    """Omit messages and custom exception names, because they could contain a hidden input."""
    if outcome["error"] in (WORKER_STOPPED, NOT_TESTED):
        return outcome["message"].rstrip(".")
    if outcome["error"] == PackageUseError.__name__:
        return f"it uses {COURSE_PACKAGE}"
    builtin = getattr(builtins, outcome["error"], None)
    is_builtin_exception = isinstance(builtin, type) and issubclass(builtin, BaseException)
    return outcome["error"] if is_builtin_exception else "an error"
