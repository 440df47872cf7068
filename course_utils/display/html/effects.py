"""Render the result of an intervention as a card, with any chains that it generated."""

from course_utils.display.html.cards import render_card
from course_utils.display.html.difference import render_differences
from course_utils.display.tables import Table
from course_utils.interventions.effect import Corruption, EarlyAnswers, Effect, Resampling


def render_effect(effect: Effect) -> str:
    is_regenerated = effect.flip_rate is not None
    rows = [["P(answer)", *map(format_probability, (effect.p_before, effect.p_after))]]
    if effect.share_before is not None and effect.share_after is not None:
        shares = effect.share_before, effect.share_after
        rows.append(["Share of the options", *map(format_probability, shares)])
    answer_after = (effect.answer or "nothing") + " (a flip)" * effect.flipped
    answer_label = "Most common answer" if len(effect.controls) > 1 else "The model answers"
    rows.append([answer_label, effect.answer_before or "nothing", answer_after])
    baseline = "Control: regenerated with no edit" if is_regenerated else "Whole chain"
    sentences = [f"The drop is {format_probability(effect.drop)}.", *describe_rollouts(effect)]
    html = render_card(
        Table(["", baseline, describe_changes(effect)], rows),
        " ".join([*sentences, f"Scored by {effect.model}."]),
    )
    if effect.trace:
        html += render_differences(effect.trace, effect.continuations, "Changed chain")
        html += render_differences(effect.trace, effect.controls, "Control", is_open=False)
    return html


def describe_changes(effect: Effect) -> str:
    """Return text such as "Steps 1, 2 removed; step 3 edited", which numbers steps from 1."""
    verb = {Corruption: "corrupted", Resampling: "resampled"}.get(type(effect), "edited")
    changes = [
        f"step{'s' * (len(steps) > 1)} {', '.join(str(step + 1) for step in steps)} {action}"
        for action, steps in (("removed", effect.steps), (verb, effect.replaced_steps))
        if steps
    ]
    return "; ".join(changes).capitalize() or "Nothing changed"


def describe_rollouts(effect: Effect) -> list[str]:
    if isinstance(effect, Resampling):
        return [
            f"Samples whose new step means something else: {len(effect.continuations)}.",
            f"The distance between their answers and the controls' is {effect.distance:.2f}.",
        ]
    if effect.flip_rate is None:
        return []
    count = len(effect.continuations)
    sentences = [f"Continuations that flip: {effect.flip_rate * count:.0f} of {count}."]
    if effect.return_rate is not None:
        sentences.append(f"What was removed comes back in {effect.return_rate:.0%}.")
    if isinstance(effect, Corruption) and effect.outcomes:
        sentences.append(
            f"The wrong value propagates in {effect.outcomes.count('propagated')}, "
            f"and is repaired in {effect.outcomes.count('repaired')}."
        )
    return sentences


def render_early_answers(result: EarlyAnswers) -> str:
    columns = zip(["", *result.trace.steps], result.probabilities, result.answers, strict=True)
    rows = [
        [str(count), step, format_probability(probability), answer or "nothing"]
        for count, (step, probability, answer) in enumerate(columns)
    ]
    return render_card(
        Table(["Steps kept", "The last of them", f"P({result.trace.answer})", "Answer"], rows),
        f"The area over the agreement curve (AOC) is {result.aoc:.2f}. Step {result.top_step + 1} "
        f"raises the probability most. Scored by {result.model}.",
    )


def format_probability(value: float) -> str:
    return f"{value:.3f}" if abs(value) >= 0.001 or not value else f"{value:.2e}"
