"""The library's layers and models for sequences, of the shape [batch, length, width]."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from glia._tensor import Tensor, TensorLike, tensor
from glia.nn._builtin import Builtin

Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu"]


class _BatchFirst(Builtin):
    def _make_batch_first(self, arguments: dict[str, Any]) -> None:
        if not arguments["batch_first"]:
            raise ValueError("Glia's layers take the batch first; transpose the input")
        self._make(arguments, batch_first=None)


class _Recurrent(_BatchFirst):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: Literal[True] = True,
        dropout: float = 0,
        bidirectional: bool = False,
    ) -> None:
        self._make_batch_first(locals())


class LSTM(_Recurrent, type="lstm"):
    """`lstm(x)` gives the outputs alone. `lstm(x, h, c)` gives them and the last `h` and `c`."""


class GRU(_Recurrent, type="gru"):
    """`gru(x)` gives the outputs alone. `gru(x, h)` gives them and the last `h`."""


class MultiheadAttention(_BatchFirst, type="multihead_attention"):
    """Self-attention on `(x)`, or cross-attention on `(query, memory)`. It gives one tensor."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0,
        bias: bool = True,
        *,
        batch_first: Literal[True] = True,
        is_causal: bool = False,
    ) -> None:
        self._make_batch_first(locals())


class SinusoidalPositions(Builtin, type="sinusoidal_positions"):
    """Adds sines and cosines of each position."""

    def __init__(self, base: float = 10000) -> None:
        self._make(locals())


class LearnedPositions(Builtin, type="learned_positions"):
    """Adds a learned vector for each position."""

    def __init__(self, max_length: int, embed_dim: int) -> None:
        self._make(locals())


class _TransformerLayer(_BatchFirst):
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: Literal[True] = True,
        norm_first: bool = False,
        bias: bool = True,
        *,
        is_causal: bool = False,
    ) -> None:
        self._make_batch_first(locals())


class TransformerEncoderLayer(_TransformerLayer, type="transformer_encoder_layer"):
    """Self-attention, and then a small network on each position."""


class TransformerDecoderLayer(_TransformerLayer, type="transformer_decoder_layer"):
    """The same with cross-attention between them, on `(x, memory)`."""


class DecoderBlock(Builtin, type="decoder_block"):
    """A causal encoder layer with the norms first."""

    def __init__(self, d_model: int, nhead: int, dropout: float = 0) -> None:
        self._make(locals())


class GPT2(Builtin, type="gpt2"):
    """The language model. It maps tokens [batch, length] to the logits of the next ones."""

    def __init__(
        self,
        vocab_size: int = 50257,
        n_positions: int = 1024,
        n_embd: int = 768,
        n_layer: int = 12,
        n_head: int = 12,
        dropout: float = 0,
        activation: Activation = "gelu_tanh",
        bias: bool = True,
        tie_word_embeddings: bool = True,
    ) -> None:
        self._make(locals())

    def generate(
        self, prompt: TensorLike, count: int, temperature: float = 1, top_k: int = 0
    ) -> Tensor:
        """The prompt and `count` more tokens. A temperature of 0 always takes the likeliest."""
        return self._core.generate(tensor(prompt), count, temperature, top_k)
