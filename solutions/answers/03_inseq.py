"""Other answers to assignment 03. The tests give `right` full marks, and each `wrong` less."""

import numpy as np
import torch
from scipy.integrate import trapezoid


class assign_tokens:
    def right(offsets, spans):
        owner = {c: unit for unit, span in enumerate(spans) for c in range(*span)}
        votes = [[owner[c] for c in range(*token) if c in owner] for token in offsets]
        return [max(each, key=each.count, default=-1) for each in votes]

    def wrong_by_first_character_as_in_the_package(offsets, spans):
        return [next((u for u, (a, b) in enumerate(spans) if a <= at < b), -1) for at, _ in offsets]


class unit_matrix:
    def right(attributions, unit):
        lengths = np.sqrt(np.nansum(attributions**2, axis=-1))
        member = (np.arange(max(unit) + 1)[:, None] == unit).astype(float)
        generated = member[:, len(unit) - lengths.shape[1] :].T
        averaging = generated / generated.sum(axis=0).clip(min=1)
        return np.triu(member @ (lengths / lengths.sum(axis=0)) @ averaging, 1)

    def wrong_targets_in_rows(attributions, unit):
        return unit_matrix.right(attributions, unit).T


class pool_strongest:
    def right(scores, unit, n_units, k):
        totals, counts = [0.0] * n_units, [0] * n_units
        for p in np.argsort(-np.abs(scores), kind="stable"):
            if unit[p] >= 0 and counts[unit[p]] < k:
                totals[unit[p]] += scores[p]
                counts[unit[p]] += 1
        return [total / (count or 1) for total, count in zip(totals, counts, strict=True)]

    def wrong_mean_as_in_the_package(scores, unit, n_units, k):
        return [scores[unit == u].mean() if u in unit else 0.0 for u in range(n_units)]


class window_occlusion:
    def right(value, ids, baseline, start, width, stride):
        ids, places = torch.tensor(ids), torch.arange(len(ids))
        lefts = places[start::stride, None]
        windows = (lefts <= places) & (places < lefts + width)
        drops = torch.tensor([value(ids) - value(ids.masked_fill(w, baseline)) for w in windows])
        return (drops @ windows.float() / windows.sum(0)).nan_to_num()

    def wrong_one_token_as_in_the_package(value, ids, baseline, start, width, stride):
        return window_occlusion.right(value, ids, baseline, start, 1, 1)


class path_integral:
    def right(value, gradient, embeddings, baseline, alphas):
        points = [(1 - alpha) * baseline + alpha * embeddings for alpha in alphas]
        rates = [np.einsum("tw,tw->t", gradient(at), embeddings - baseline) for at in points]
        scores = trapezoid(rates, alphas, axis=0)
        return list(scores), value(baseline) + sum(scores) - value(embeddings)

    def wrong_gauss_legendre_as_in_inseq(value, gradient, embeddings, baseline, alphas):
        nodes, weights = np.polynomial.legendre.leggauss(len(alphas))
        slopes = [gradient(baseline + (node + 1) / 2 * (embeddings - baseline)) for node in nodes]
        scores = (np.tensordot(weights / 2, slopes, 1) * (embeddings - baseline)).sum(axis=1)
        return scores, scores.sum() - value(embeddings) + value(baseline)


class contrast_scores:
    def right(embeddings, readout, answer, foils):
        inputs = torch.tensor(embeddings, dtype=torch.float32, requires_grad=True)
        chances = (inputs.sum(0).tanh() @ torch.tensor(readout).float()).softmax(0)
        (chances[answer].log() - chances[foils].sum().log()).backward()
        return (inputs * inputs.grad).sum(1)

    def wrong_difference_of_probabilities_as_in_inseq(embeddings, readout, answer, foils):
        inputs = torch.tensor(embeddings, requires_grad=True)
        chances = (inputs.sum(0).tanh() @ torch.tensor(readout)).softmax(0)
        (chances[answer] - chances[foils].sum()).backward()
        return (inputs * inputs.grad).sum(1)


class attention_rollout:
    def right(attention, residual, targets):
        weight = np.bincount([p - 1 for p in targets], minlength=attention.shape[2]) / len(targets)
        for heads in attention[::-1]:
            weight = residual * weight + (1 - residual) * np.mean(weight @ heads, axis=0)
        return weight

    def wrong_mean_of_layers_as_in_the_package(attention, residual, targets):
        return attention[:, :, np.array(targets) - 1].mean(axis=(0, 1, 2))
