"""Other answers to assignment 02. The tests give `right` full marks, and each `wrong` less."""

import re

import numpy as np
import torch

import course_utils as cu


class delete_unit_tokens:
    def right(texts, spans, removed):
        starts = np.cumsum([0, *map(len, texts)])[:-1]
        positions = starts + [(re.search(r"\S", t) or re.search("", t)).start() for t in texts]
        units, is_body = np.full(len(texts), -1), np.zeros(len(texts), dtype=bool)
        for unit, (start, body_start, stop) in enumerate(spans):
            units[np.isin(positions, range(start, stop))] = unit
            is_body |= np.isin(positions, range(body_start, stop))
        is_kept = ~np.isin(units, removed)
        return np.array(texts)[is_kept].tolist(), is_body[is_kept]


class answer_log_prob:
    def right(logits, ids, start, stop):
        logits, ids = torch.tensor(logits, dtype=torch.float32), torch.tensor(ids)
        losses = torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")
        return -losses[start - 1 : stop].sum()

    def wrong_unnormalised(logits, ids, start, stop):
        return sum(logits[p - 1, ids[p]] for p in range(start, min(stop + 1, len(ids))))


class compute_answer_probability:
    def right(value_probability, vocabulary, next_probabilities, later_probabilities):
        joint = next_probabilities[:, None] * later_probabilities
        return value_probability * sum(
            joint[v, w]
            for v, w in np.ndindex(joint.shape)
            if not re.match(r"[.,/]?\d", vocabulary[v] + vocabulary[w])
        )


class measure_drops_and_flips:
    def right(values, before, after):
        drop_total = flip_count = 0
        for first, second in zip(before.tolist(), after.tolist(), strict=True):
            choice = first.index(max(first))
            drop_total += first[choice] - second[choice]
            flip_count += int(values[choice] != values[second.index(max(second))])
        return drop_total / len(before), flip_count / len(before)


class compute_control_drops:
    def right(probability, scores):
        def compute_drop(step):
            return probability(indices >= 0) - probability(indices != step)

        indices = torch.arange(len(scores))
        return {
            "random": sum(map(compute_drop, indices)) / len(scores),
            "top": compute_drop(list(scores).index(max(scores))),
            "last": compute_drop(len(scores) - 1),
        }

    def wrong_never_restores_a_step(probability, scores):
        kept, drops = np.ones(len(scores), dtype=bool), []
        whole = probability(kept)
        for step in range(len(scores)):
            kept[step] = False
            drops.append(whole - probability(kept))
        return {"top": drops[scores.argmax()], "last": drops[-1], "random": np.mean(drops)}


class compute_effects:
    def right(step_probabilities, answer_probabilities, written):
        with_step, without_step = answer_probabilities
        total = step_probabilities[0] @ with_step - step_probabilities[1] @ without_step
        return (with_step - without_step)[written], total


class paired_interval:
    def right(method, control, draws, level):
        means = [method[row].mean() - control[row].mean() for row in draws]
        ends = np.percentile(means, [50 - 50 * level, 50 + 50 * level])
        return [method.mean() - control.mean(), *ends]

    def wrong_from_the_package(method, control, draws, level):
        estimate = cu.mean(method - control)
        return estimate["value"], estimate["low"], estimate["high"]
