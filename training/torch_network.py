"""mDeBERTa with a low-rank adapter, written for speed on a CPU.

Sequences lie end to end, so the dense layers see no padding. The position tables are computed once from the
publisher's weights and are not adapted.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from samples import Sample
from torch.nn import functional

from chidu.judges.keyless import network
from chidu.judges.keyless.encoding import Hint
from chidu.judges.keyless.network import FIRST_ADAPTED, HEAD_WIDTH, HEADS, LAYERS, OUTPUTS, WIDTH

RANK = 16
LONGEST = 1200
HALF = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
"""A CPU without instructions for bfloat16 is many times slower at it than at full precision."""
TOKEN_GRADIENT = 0.05
ANY_OFFSET = 1.0
"""Taken from the log of the tokens' summed odds, since a mistake is usually several tokens long."""
_QKV_SCALES = torch.tensor([network.QUERY_SCALE, 1, 1]).repeat_interleave(WIDTH)[:, None]


def _diagonals(table: torch.Tensor) -> torch.Tensor:
    """Of [head, i, distance], a view [head, i, j] that holds the entry for the distance j - i."""
    heads, size, width = table.shape
    return table.as_strided((heads, size, size), (size * width, width - 1, 1), size - 1)


class Attention(torch.autograd.Function):
    """DeBERTa's attention. Reading the position scores as diagonals is several times faster than gathering them."""

    @staticmethod
    def forward(ctx, qkv, keys, queries, samples, values_only):
        ctx.values_only = values_only
        mixed, ctx.saved, start = qkv.new_empty(len(qkv), HEADS, HEAD_WIDTH), [], 0
        for sample in samples:
            size = len(sample.ids)
            q, k, v = qkv[start : start + size].view(size, 3, HEADS, HEAD_WIDTH).permute(1, 2, 0, 3).contiguous()
            by_key, by_query = (it[:, LONGEST - size : LONGEST + size].contiguous() for it in (keys, queries))
            scores = _diagonals(k @ by_query.mT).mT.contiguous().add_(_diagonals(q @ by_key.mT)).baddbmm_(q, k.mT)
            for a, b in sample.blocks if len(sample.blocks) > 1 else ():
                scores[:, a:b, sample.blocks[0][0] : a] = scores[:, a:b, b:] = -1e9
            shares = scores.softmax(-1)
            mixed[start : start + size] = (shares @ v).transpose(0, 1)
            ctx.saved.append((q, k, v, by_key, by_query, shares))
            start += size
        return mixed.view(-1, WIDTH)

    @staticmethod
    def backward(ctx, gradient):
        result, start = gradient.new_zeros(len(gradient), 3, HEADS, HEAD_WIDTH), 0
        for q, k, v, by_key, by_query, shares in ctx.saved:
            size = q.shape[1]
            own = gradient[start : start + size].view(size, HEADS, HEAD_WIDTH).transpose(0, 1).contiguous()
            target = result[start : start + size].permute(1, 2, 0, 3)
            target[2] = (own.mT @ shares).mT
            start += size
            if ctx.values_only:
                continue
            scores = torch._softmax_backward_data(own @ v.mT, shares, -1, HALF)
            turned, table = scores.mT.contiguous(), scores.new_zeros(HEADS, size, 2 * size)
            _diagonals(table).copy_(scores)
            target[0] = (scores @ k).baddbmm_(table, by_key)
            _diagonals(table).copy_(turned)
            target[1] = (turned @ q).baddbmm_(table, by_query)
        return result.view(len(gradient), -1), None, None, None, None


def _clip_each_token(gradient: torch.Tensor) -> torch.Tensor:
    """A few tokens carry huge activations, and their gradients would drown those of all the others."""
    return gradient * (TOKEN_GRADIENT / gradient.norm(dim=1, keepdim=True)).clamp(max=1)


class Network:
    def __init__(self, folder: Path) -> None:
        self.word_vectors = load_file(folder / network.WEIGHTS)[network.WORD_VECTORS]
        exact = {name: torch.from_numpy(it) for name, it in network.base_weights(folder / network.WEIGHTS)}
        self.frozen = {name: it.to(HALF) for name, it in exact.items()}
        distances = np.arange(2 * LONGEST) - (LONGEST - 1)
        self.positions = [
            [
                self.frozen[f"{layer}.position_{part}"].mT[:, network.buckets(sign * distances)].contiguous()
                for part, sign in (("keys", -1), ("queries", 1))
            ]
            for layer in range(LAYERS)
        ]
        self.adapter = self._new_adapter(exact)

    def _new_adapter(self, exact: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        adapter = {"hints": torch.zeros(len(Hint), WIDTH)}
        matrices = [f"{layer}.{name}" for layer in range(FIRST_ADAPTED, LAYERS) for name in network.MATRICES]
        for name in [*matrices, "pooler"]:
            rows, columns = exact[f"{name}.weight"].shape
            adapter[f"{name}.down"] = torch.randn(RANK, columns) / columns**0.5
            adapter[f"{name}.up"] = torch.zeros(rows, RANK)
        # The outputs start from what the publisher's classifier knows of entailment.
        entailed, neutral, contradicted = exact["classifier.weight"]
        head, bias = torch.zeros(len(OUTPUTS), 2 * WIDTH), torch.zeros(len(OUTPUTS))
        head[OUTPUTS.index("correct"), :WIDTH] = (entailed - (neutral + contradicted) / 2) / 2
        head[OUTPUTS.index("bad"), :WIDTH] = ((neutral + contradicted) / 2 - entailed) / 4
        head[OUTPUTS.index("conflict"), :WIDTH] = (contradicted - neutral) / 2
        for name, start in {"bad": -2.5, "filler": -3, "declined": -3, "on_subject": 2.5, "full": 2}.items():
            bias[OUTPUTS.index(name)] = start
        return {name: it.requires_grad_() for name, it in (adapter | {"head.weight": head, "head.bias": bias}).items()}

    def _dense(self, rows: torch.Tensor, name: str) -> torch.Tensor:
        result = functional.linear(rows, self.frozen[f"{name}.weight"], self.frozen[f"{name}.bias"])
        if f"{name}.up" not in self.adapter:
            return result
        return result.addmm_(rows @ self.adapter[f"{name}.down"].to(HALF).T, self._scaled(f"{name}.up").to(HALF).T)

    def _scaled(self, name: str) -> torch.Tensor:
        """Queries carry attention's scale, and so must what is added to them."""
        return self.adapter[name] * _QKV_SCALES if name.endswith("qkv.up") else self.adapter[name]

    def _norm(self, rows: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(rows, (WIDTH,), self.frozen[f"{name}.weight"], self.frozen[f"{name}.bias"], 1e-7)

    def logits(self, samples: Sequence[Sample]) -> torch.Tensor:
        ids, hints = (
            torch.tensor([it for sample in samples for it in getattr(sample, name)]) for name in ("ids", "hints")
        )
        rows = self._norm(self.word_vectors[ids].to(HALF), "embeddings_norm")
        for layer in range(LAYERS):
            if layer == FIRST_ADAPTED:
                rows = rows + ((hints[:, None] >> torch.arange(len(Hint)) & 1).float() @ self.adapter["hints"]).to(HALF)
            if rows.requires_grad:
                rows.register_hook(_clip_each_token)
            given = (self._dense(rows, f"{layer}.qkv"), *self.positions[layer])
            # The last layer's scores reach the thousands. They need full precision, and their gradient is noise.
            is_last = layer == LAYERS - 1
            mixed = Attention.apply(*(it.float() if is_last else it for it in given), samples, is_last).to(HALF)
            rows = self._norm(self._dense(mixed, f"{layer}.mix") + rows, f"{layer}.mix_norm")
            wide = functional.gelu(self._dense(rows, f"{layer}.widen"))
            rows = self._norm(self._dense(wide, f"{layer}.narrow") + rows, f"{layer}.narrow_norm")
        features = torch.cat([functional.gelu(self._dense(rows, "pooler")), rows], 1).float()
        return functional.linear(features, self.adapter["head.weight"], self.adapter["head.bias"])

    def losses(self, samples: Sequence[Sample]) -> dict[str, list[torch.Tensor]]:
        """Each target's weighted loss, by output and way of pooling."""
        found: dict[str, list[torch.Tensor]] = {}
        for sample, logits in zip(samples, self.logits(samples).split([len(it.ids) for it in samples]), strict=True):
            for output, pooling, tokens, label, weight in sample.targets:
                own = logits[list(tokens), OUTPUTS.index(output)]
                own = {"any": lambda it: it.logsumexp(0) - ANY_OFFSET, "mean": torch.mean}.get(pooling, lambda it: it)(
                    own
                )
                loss = functional.softplus(-own if label else own).mean()
                found.setdefault(f"{output}/{pooling}", []).append(weight * loss)
        return found

    def load(self, file: Path) -> None:
        for name, value in load_file(file).items():
            self.adapter[name].data.copy_(value / _QKV_SCALES if name.endswith("qkv.up") else value)

    def save(self, file: Path) -> None:
        save_file({name: self._scaled(name).detach().half() for name in self.adapter}, file)
