"""Sorting, running totals, segments, diagonals, Einstein sums and sampling from grids."""

from functools import partial

import torch
from recorder import Recorder, given, integers, normal, uniform, whole_floats
from torch import Tensor
from torch.nn import functional as F


def orders(record: Recorder) -> None:
    add = record.function
    add("sort.ties", partial(torch.sort, dim=0, descending=True, stable=True), whole_floats(7, 2))
    add("topk.smallest", partial(torch.topk, k=2, largest=False), normal(2, 5))
    add(
        "searchsorted",
        lambda a, v: [torch.searchsorted(a.sort().values, v, right=r) for r in (False, True)],
        whole_floats(2, 5),
        whole_floats(2, 6),
    )


def by_segment(values: Tensor, segments: Tensor, how: str) -> Tensor:
    """Of four segments. One that is empty gives 0, or as a product 1."""
    rows = [values[segments == segment] for segment in range(4)]
    empty = values.new_full(values.shape[1:], how == "prod")
    return torch.stack([getattr(torch, how)(own, 0) if len(own) else empty for own in rows])


def segment_softmax(values: Tensor, segments: Tensor) -> Tensor:
    others = (segments[:, None] != segments)[..., None]
    return torch.where(others, -torch.inf, values).softmax(1).diagonal().T


def totals(record: Recorder) -> None:
    add, segments = record.function, given([3, 0, 3, 1, 0, 3, 3])
    add("cumsum", partial(torch.cumsum, dim=1), normal(2, 5))
    add("cumprod.zeros", partial(torch.cumprod, dim=1), whole_floats(4, 5))
    add("prod.zeros", partial(torch.prod, dim=1), whole_floats(6, 5))
    add("any_and_all", lambda x: [x.any(1), x.all(1)], whole_floats(20, 2))
    for how in ("amax", "amin", "prod"):
        name = how.removeprefix("a")
        add(f"segment_{name}", partial(by_segment, how=how), whole_floats(7, 3), segments)
        # PyTorch has no second derivative of a scatter's product with several zeros.
        draw = normal if how == "prod" else whole_floats
        add(
            f"scatter_{name}",
            lambda x, places, values, how=how: x.scatter_reduce(0, places, values, how),
            draw(3, 3),
            integers(0, 3, 5, 2),
            draw(5, 2),
        )
    add("segment_softmax", segment_softmax, normal(7, 2), segments)


def arrangements(record: Recorder) -> None:
    add = record.function
    add("roll_and_tile", lambda x: [x.roll(4, 1), x.tile(2), x.tile(2, 1, 1)], normal(2, 3))
    add("triangles", lambda x: [x.tril(-1), x.triu(1)], normal(3, 4))
    add("diagonals", lambda x: [x.diagonal(-1, -2, -1), x[0].diag_embed(1)], normal(2, 3, 2))
    add("atan2", lambda y, x: torch.atan2(*torch.meshgrid(y, x, indexing="ij")), *[normal(4)] * 2)
    add("cross", partial(torch.linalg.cross, dim=0), normal(3, 2), normal(3, 1))
    sobol = torch.quasirandom.SobolEngine(64).fast_forward(0xAAA)
    add("sobol", lambda x: x.detach() + sobol.draw(3, dtype=torch.float64), given(0.0))
    add(
        "einsum.chain",
        partial(torch.einsum, "bij,Ajk,k"),
        normal(2, 3, 2),
        normal(2, 2, 4),
        normal(4),
    )
    add("einsum.diagonal", partial(torch.einsum, "iji,...j->i..."), normal(2, 3, 2), normal(2, 3))
    add(
        "einsum.broadcast", partial(torch.einsum, "...ij,...j->i"), normal(2, 1, 3, 2), normal(3, 1)
    )


def grids(record: Recorder) -> None:
    add, image, places = record.function, normal(2, 2, 3, 4), uniform(-2, 2, 2, 2, 3, 2)
    sample = partial(F.grid_sample, align_corners=False)
    add("grid_sample", sample, image, places)
    add("grid_sample.cubic", partial(sample, mode="bicubic", padding_mode="border"), image, places)
    mirrored = partial(sample, padding_mode="reflection", align_corners=True)
    add("grid_sample3d.reflection", mirrored, normal(1, 2, 2, 3, 4), uniform(-3, 3, 1, 1, 2, 3, 3))
    add(
        "grid_sample.values",
        lambda x, grid: [
            sample(x, grid, mode, padding).detach()
            for mode in ("nearest", "bilinear", "bicubic")
            for padding in ("zeros", "border", "reflection")
        ],
        image,
        places,
    )
    add(
        "affine_grid",
        lambda theta: [F.affine_grid(theta, [2, 1, 2, 3], corners) for corners in (False, True)],
        normal(2, 2, 3),
    )
    resize, picture = partial(F.interpolate, size=(7, 3)), normal(1, 1, 3, 8)
    add("interpolate.cubic", partial(resize, mode="bicubic"), picture)
    add("interpolate.cubic_corners", partial(resize, mode="bicubic", align_corners=True), picture)
    for mode in ("linear", "cubic"):
        smooth = partial(resize, mode=f"bi{mode}", antialias=True)
        add(f"interpolate.{mode}_antialias", smooth, picture)


def record_all(record: Recorder) -> None:
    orders(record)
    totals(record)
    arrangements(record)
    grids(record)
