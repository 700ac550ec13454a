"""The resumable training loop of both networks. Needs the `train` extra."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ctcrf.errors import InputError
from ctcrf.files import replacing
from ctcrf.parallel import thread_count
from ctcrf.progress import Progress, silent

Sampler = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Draws a batch: images (n, k, j, i) and their targets."""
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
_SAVE_EVERY = 100


def train_network(
    network: nn.Module,
    sample: Sampler,
    loss: Loss,
    checkpoint: Path,
    *,
    steps: int,
    rate: float = 4e-3,
    bfloat16: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """Train `network` in place, going on from `checkpoint` if that file exists.

    Muon moves the convolutions: on the bone network it needs a small fraction of AdamW's steps.
    The rate warms up, holds, then falls to zero over the last 60 % of `steps`. Each step draws from its
    own random stream, so a resumed run equals an unbroken one. `bfloat16` is about twice as fast on
    processors that have it, and far slower on the others.
    """
    torch.set_num_threads(thread_count())
    network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    kernels = {_as_matrix(m.weight.detach()): m.weight for m in network.modules() if isinstance(m, nn.Conv3d)}
    others = [p for p in network.parameters() if not any(p is kernel for kernel in kernels.values())]
    optimisers = [
        torch.optim.Muon(
            list(kernels), rate, weight_decay=0.02, momentum=0.9, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, rate, fused=True),
    ]
    first = _resume(network, optimisers, checkpoint) if checkpoint.exists() else 0
    mean_loss = 0.0
    for step in range(first, steps):
        images, targets = sample(np.random.default_rng([seed, step]))
        with torch.autocast("cpu", enabled=bfloat16):
            logits = network(torch.from_numpy(images)[:, None])
        value = loss(logits.float(), torch.from_numpy(targets))
        network.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, error_if_nonfinite=True)
        for matrix, kernel in kernels.items():
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1, (steps - step) / (0.6 * steps))
            optimiser.step()
        mean_loss += (value.item() - mean_loss) / min(step - first + 1, _SAVE_EVERY)
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            moments = [optimiser.state_dict() for optimiser in optimisers]
            state = {"step": step + 1, "network": network.state_dict(), "optimisers": moments}
            with replacing(checkpoint) as scratch:
                torch.save(state, scratch)
        progress(f"Training the network, loss {mean_loss:.3f}", (step + 1) / steps)


def _as_matrix(kernel: torch.Tensor) -> torch.Tensor:
    """View a channels-last kernel with one row per output, the shape that Muon works on."""
    return kernel.permute(0, 2, 3, 4, 1).view(len(kernel), -1)


def _resume(network: nn.Module, optimisers: list[torch.optim.Optimizer], checkpoint: Path) -> int:
    try:
        state = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(state["network"])
        for optimiser, moments in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(moments)
    except Exception as error:  # Unpickling raises nearly anything.
        raise InputError(
            f"{checkpoint} is damaged or from another network; delete it to start anew."
        ) from error
    return state["step"]
