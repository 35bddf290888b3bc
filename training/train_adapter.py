"""Train the adapter. Each core works out the gradient of its own share of a step."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
from samples import Sample, Sampler
from torch_network import Network

from chidu.judges.keyless.encoding import Encoder
from chidu.judges.keyless.model_files import TOKENIZER, locate

SHARES, SHARE_TOKENS = 2, 800
RATES = {"up": 9e-4, "down": 4.5e-4, "hints": 1.8e-3, "weight": 1.4e-4, "bias": 9e-4}
WARM_UP, CHECKPOINT_EVERY = 40, 100
SEED = 0


class Stage(NamedTuple):
    name: str
    epoch: Callable[[Sampler, int], list[Sample]]
    epochs: range
    rate: float
    """Its share of `RATES`."""
    cool_down: int
    """In steps."""


PROSE = Stage("prose", Sampler.epoch, range(2), 1, 1500)
TOOLS = Stage("tools", Sampler.tools_epoch, range(2, 6), 0.4, 280)


def shares_of(samples: list[Sample]) -> list[list[Sample]]:
    """The samples packed, nearly in order, into shares of about equal length, so that no core waits long."""
    shares: list[list[Sample]] = []
    rooms: list[int] = []
    for sample in samples:
        recent = range(max(len(shares) - 8, 0), len(shares))
        if (at := next((at for at in recent if rooms[at] >= len(sample.ids)), None)) is None:
            at = len(shares)
            shares.append([])
            rooms.append(SHARE_TOKENS)
        shares[at].append(sample)
        rooms[at] -= len(sample.ids)
    return shares


def _rate(stage: Stage, step: int, steps: int) -> float:
    """The share of the peak rate."""
    return stage.rate * min(step / WARM_UP, 1, (steps + 1 - step) / stage.cool_down)


def _optimizers(adapter: dict[str, torch.Tensor]) -> list[torch.optim.Optimizer]:
    def groups(*kinds: str) -> list[dict]:
        return [
            {"params": [it for name, it in adapter.items() if name.endswith(kind)], "peak": RATES[kind]}
            for kind in kinds
        ]

    return [
        torch.optim.Muon(groups("up", "down"), momentum=0.9, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(groups("hints", "weight", "bias"), betas=(0.9, 0.99), weight_decay=0.0),
    ]


def train_adapter(stage: Stage, start: Path | None, public: Path, work: Path, most_steps: int | None = None) -> Path:
    """Goes on from the adapter `start`, or from a checkpoint under `work`, where it leaves the adapter at each."""
    (work := work / stage.name).mkdir(parents=True, exist_ok=True)
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    network = Network(locate(None))
    if start:
        network.load(start)
    sampler = Sampler(Encoder(locate(None) / TOKENIZER), public, SEED)
    shares = [share for epoch in stage.epochs for share in shares_of(stage.epoch(sampler, epoch))]
    steps = min(len(shares) // SHARES, most_steps or len(shares))
    optimizers = _optimizers(network.adapter)
    parameters, first = list(network.adapter.values()), 0
    if (checkpoint := work / "checkpoint.pt").exists():
        first, values, states = torch.load(checkpoint)
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(state | {"param_groups": optimizer.state_dict()["param_groups"]})
        for parameter, value in zip(parameters, values, strict=True):
            parameter.data.copy_(value)

    def gradient(share: list[Sample]):
        losses = network.losses(share)
        total = sum(loss for own in losses.values() for loss in own) / 8
        return torch.autograd.grad(total, parameters), {name: [it.item() for it in own] for name, own in losses.items()}

    seen, started = defaultdict(list), time.monotonic()
    with ThreadPoolExecutor(SHARES, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for step in range(first + 1, steps + 1):
            gradients, losses = zip(*pool.map(gradient, shares[(step - 1) * SHARES : step * SHARES]), strict=True)
            for parameter, *own in zip(parameters, *gradients, strict=True):
                parameter.grad = sum(own)
            seen["gradient"].append(torch.nn.utils.clip_grad_norm_(parameters, 1.0).item())
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * _rate(stage, step, steps)
                optimizer.step()
            for name, own in (it for share in losses for it in share.items()):
                seen[name] += own
            if step % (CHECKPOINT_EVERY // 2) == 0:
                means = " ".join(f"{name} {sum(own) / len(own):.3f}" for name, own in sorted(seen.items()))
                print(f"step {step}/{steps}, {time.monotonic() - started:.0f} s: {means}", flush=True)
                seen.clear()
            if step % CHECKPOINT_EVERY == 0 or step == steps:
                torch.save((step, parameters, [it.state_dict() for it in optimizers]), work / "checkpoint.tmp")
                (work / "checkpoint.tmp").replace(checkpoint)
                network.save(work / f"adapter-{step}.safetensors")
    return work / f"adapter-{steps}.safetensors"
