"""Detect changes to a model between calls, and remove the hooks that Inseq leaves behind."""

import torch


def get_weight_state(model: torch.nn.Module) -> list[tuple[int, ...]]:
    """Return a value that changes when a weight is updated, cast or moved."""
    return [(w.data_ptr(), w.is_inference() or w._version) for w in model.parameters()]


def get_model_state(model: torch.nn.Module) -> list[tuple[int, ...]]:
    """Return a value that changes when a weight is updated or a hook is added or removed."""
    hook_ids = [(*part._forward_pre_hooks, *part._forward_hooks) for part in model.modules()]
    return get_weight_state(model) + hook_ids


def has_user_hooks(model: torch.nn.Module) -> bool:
    """The hooks that transformers adds are idle unless attention or hidden states are requested."""
    return any(
        not str(getattr(hook, "__module__", "")).startswith("transformers.")
        for part in model.modules()
        for hook in (*part._forward_pre_hooks.values(), *part._forward_hooks.values())
    )


def remove_leaked_hooks(model: torch.nn.Module) -> None:
    """Remove the hooks of an Inseq or Captum attribution that raised or was interrupted.

    Both libraries remove a call's hooks only when it succeeds, and `unhook` does not know them.
    PyTorch has no public way to list hooks.
    """
    for part in model.modules():
        for hooks in (part._forward_pre_hooks, part._forward_hooks):
            for key, hook in list(hooks.items()):
                if str(getattr(hook, "__module__", "")).startswith(("inseq.", "captum.")):
                    del hooks[key]
