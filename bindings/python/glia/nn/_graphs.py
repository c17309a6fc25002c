"""The library's layers for graphs."""

from __future__ import annotations

from typing import Literal

from glia.nn._builtin import Builtin
from glia.nn._module import Module


class GraphConv(Builtin, type="graph_conv"):
    """A graph convolution, on `(nodes, senders, receivers)`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        bias: bool = True,
        add_self_loops: bool = True,
        normalize: bool = True,
    ) -> None:
        self._make(locals())


class GraphBlock(Builtin, type="graph_block"):
    """Passes messages on `(nodes, senders, receivers)`, which `edges` and `globals` may follow.

    It gives the same tensors, updated. Its networks must be made of built-in layers.
    """

    def __init__(
        self,
        edge: Module | None = None,
        node: Module | None = None,
        global_: Module | None = None,
        aggregation: Literal["sum", "mean"] = "sum",
        residual: bool = False,
    ) -> None:
        given = {"edge": edge, "node": node, "global": global_}
        networks = {name: network for name, network in given.items() if network is not None}
        if any(network._handle().type == "python" for network in networks.values()):
            raise TypeError("a GraphBlock's networks must be made of built-in layers")
        configs = {name: network._handle().config() for name, network in networks.items()}
        self._make(configs, aggregation=aggregation, residual=residual)
        cells = {f"{name}.{path}": c for name, n in networks.items() for path, c in n._cells()}
        self._rebind(cells)
        self._adopt(self._core, {cell._cell_id: cell for cell in cells.values()})
