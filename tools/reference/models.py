"""Modules that Glia has and PyTorch lacks, made of PyTorch's parts, with Glia's weight names."""

import torch
from torch import Tensor, nn


def mlp(first: int, hidden: int, last: int) -> nn.Module:
    return nn.Sequential(nn.Linear(first, hidden), nn.Tanh(), nn.Linear(hidden, last))


def aggregate(values: Tensor, segments: Tensor, count: int, how: str = "sum") -> Tensor:
    sums = torch.zeros(count, values.shape[1]).index_add(0, segments, values)
    return sums if how == "sum" else sums / segments.bincount(minlength=count).clamp(min=1)[:, None]


def sinusoidal_positions(x: Tensor) -> Tensor:
    length, width = x.shape[1:]
    angles = torch.arange(length)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
    return x + torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


def causal_mask(x: Tensor) -> Tensor:
    return torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + 0.5 * super().forward(x)


class Branches(nn.Sequential):
    def forward(self, x: Tensor) -> list[Tensor]:
        return [branch(x) for branch in self]


class Parallel(nn.Sequential):
    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return [branch(x) for branch, x in zip(self, inputs, strict=True)]


class DecoderBlock(nn.TransformerEncoderLayer):
    def __init__(self, width: int, heads: int, approximate: str = "none") -> None:
        gelu = nn.GELU(approximate)
        super().__init__(width, heads, 4 * width, 0, gelu, batch_first=True, norm_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x, causal_mask(x))


class GPT2(nn.Module):
    def __init__(self, vocabulary: int, positions: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(positions, width)
        self.h = nn.Sequential(*(DecoderBlock(width, heads, "tanh") for _ in range(depth)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.wte(tokens) + self.wpe.weight[: tokens.shape[1]]
        return self.ln_f(self.h(x)) @ self.wte.weight.T


class GraphConv(nn.Module):
    """With a dense adjacency matrix, as Kipf and Welling write it."""

    def __init__(self, first: int, last: int, normalize: bool = True) -> None:
        super().__init__()
        self.lin, self.bias = nn.Linear(first, last, bias=False), nn.Parameter(torch.zeros(last))
        self.normalize = normalize

    def forward(self, nodes: Tensor, senders: Tensor, receivers: Tensor) -> Tensor:
        adjacency = torch.zeros(len(nodes), len(nodes))
        adjacency.index_put_((receivers, senders), torch.ones(()), accumulate=True)
        if self.normalize:
            adjacency.diagonal().clamp_(min=1)
            scale = adjacency.sum(1).rsqrt()
            adjacency = scale[:, None] * adjacency * scale
        return adjacency @ self.lin(nodes) + self.bias


class GraphBlock(nn.ModuleDict):
    """For two graphs whose nodes, edges and globals are each two wide."""

    def __init__(self, how: str, residual: bool) -> None:
        super().__init__({"edge": mlp(8, 3, 2), "node": mlp(6, 3, 2), "global": mlp(6, 3, 2)})
        self.how, self.residual = how, residual

    def apply_to(self, name: str, old: Tensor, inputs: list[Tensor]) -> Tensor:
        return self[name](torch.cat(inputs, 1)) + (old if self.residual else 0)

    def forward(self, *graph: Tensor) -> tuple[Tensor, ...]:
        nodes, senders, receivers, edges, globals_, node_graph, node_counts = graph
        edge_graph = node_graph[receivers]
        ends = [nodes[senders], nodes[receivers]]
        edges = self.apply_to("edge", edges, [edges, *ends, globals_[edge_graph]])
        incoming = aggregate(edges, receivers, len(nodes), self.how)
        nodes = self.apply_to("node", nodes, [nodes, incoming, globals_[node_graph]])
        pools = aggregate(nodes, node_graph, 2, self.how), aggregate(edges, edge_graph, 2, self.how)
        globals_ = self.apply_to("global", globals_, [*pools, globals_])
        return nodes, senders, receivers, edges, globals_, node_graph, node_counts
