"""Rewrites tests/onnx/fixtures/graphs/: small graphs, and what ONNX Runtime makes of them.

Needs `onnx`, `onnxruntime` and `safetensors`.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "onnx" / "fixtures" / "graphs"
RUNS = 3


def resize(scale: float, rule: str, rounding: str) -> str:
    return f"""(float[1,1,20] x) => (float[1,1,n] y) <float[3] s = {{1, 1, {scale}}}> {{
        y = Resize<coordinate_transformation_mode="{rule}", nearest_mode="{rounding}">
            (x, "", s) }}"""


def attention(mask: str) -> str:
    return f"(float[1,1,3,2] x) => (float[1,1,3,2] y) <{mask}> {{ y = Attention(x, x, x, mask) }}"


def loop(rounds: int, start: int, entry: str) -> str:
    return f"""(float[1,3] x) => (float[1,3] y)
        <int64 m = {{{rounds}}}, bool go = {{{start}}}, float[0,3] none = {{}},
         int64[1] a = {{0}}> {{
        last, all = Loop<body = b(int64 i, bool c, float[1,3] s)
            => (bool d, float[1,3] t, float[3] e)
            {{ d = Identity(c) t = Add(s, s) e = {entry} }}>(m, go, x)
        both = Concat<axis=0>(last, all)
        y = ReduceSum(both, a) }}"""


# All have an input "x" and an output "y", with a fixed number of samples.
GRAPHS = {
    "reshaped_weight": """(float[1,4,4] x) => (float[1,16] y)
        <float[4] w = {1, 2, 3, 4}, int64[2] row = {1, -1}, int64[2] flat = {1, 16}>
        { r = Reshape(w, row) m = Mul(x, r) y = Reshape(m, flat) }""",
    "reshaped_sample": """(float[1,4,4] x) => (float[1,16] y)
        <int64[2] axes = {0, 1}, int64[2] row = {1, -1}, int64[2] flat = {1, 16}>
        { s = ReduceSum<keepdims=0>(x, axes) r = Reshape(s, row)
          m = Mul(x, r) y = Reshape(m, flat) }""",
    "squeezed": """(float[1,4,4] x) => (float[1,4] y) <int64[1] a = {1}, int64[2] row = {-1, 4}>
        { s = Squeeze(x) t = ReduceSum(s, a) y = Reshape(t, row) }""",
    "counted": """(float[1,4] x) => (float[1,4] y) <int64[1] most = {5}>
        { n = Shape<end=1>(x) m = Min(n, most) r = CastLike(m, x) y = Mul(x, r) }""",
    "alone_or_not": """(float[1,4] x) => (float[1,4] y) <int64[1] one = {1}> {
        n = Shape<end=1>(x) c = Equal(n, one)
        y = If<then_branch = a() => (float[1,4] s) { s = Sin(x) },
               else_branch = b() => (float[1,4] t) { t = Cos(x) }>(c) }""",
    "resize_down": resize(0.8, "asymmetric", "floor"),
    "resize_up": resize(1.2, "half_pixel", "round_prefer_ceil"),
    "resize_hardly": resize(1.04, "asymmetric", "floor"),
    "short_bias": attention("float[3,1] mask = {0.5, -1, 2}"),
    "short_mask": attention("bool[3,2] mask = {1, 0, 1, 1, 0, 1}"),
    "bias": attention("float[3,3] mask = {0.5, -1, 2, 0, 1, 0.3, -2, 0.1, 1}"),
    "norm_by_row": """(float[1,2,3] x) => (float[1,2,3] y)
        <float[1,2,3] w = {1, 2, 3, 4, 5, 6}, float[3] b = {3, 2, 1}>
        { y = LayerNormalization(x, w, b) }""",
    "norm_with_ones": """(float[1,2,3] x) => (float[1,2,3] y) <float[1,1,3] w = {1, 2, 3}>
        { n = LayerNormalization(x, w, w) y = RMSNormalization(n, w) }""",
    "least_integer": """(float[1,2] x) => (float[1,2] y)
        <int32[2] a = {-2147483648, 7}, int32[2] b = {1000000000, -2}>
        { q = Div(a, b) r = Mod<fmod=1>(a, b) s = Sign(r) t = Add(q, s) u = CastLike(t, x)
          y = Add(x, u) }""",
    "clipped_lstm": """(float[1,6,1] x) => (float[1,1,1] y)
        <float[1,4,1] w = {2, 1, 3, 1}, float[1,4,1] r = {1, 1, 1, 1}>
        { t = Transpose<perm=[1, 0, 2]>(x) all, y = LSTM<hidden_size=1, clip=0.7>(t, w, r) }""",
    "no_rounds": loop(0, 1, "Gather(none, i)"),
    "never_starts": loop(2, 0, "Squeeze(s, a)"),
    "two_rounds": loop(2, 1, "Squeeze(s, a)"),
    "root_or_square": """(float[1,4] x) => (float[1,4] y)
        <float[4] w = {1, 2, 3, 4}, float z = {0}> {
        m = Mul(x, w) least = ReduceMin<keepdims=0>(m) c = Greater(least, z)
        y = If<then_branch = a() => (float[1,4] s) { r = Sqrt(m) s = Mul(r, w) },
               else_branch = b() => (float[1,4] t) { t = Mul(m, m) }>(c) }""",
    "shape_from_loop": """(float[1,4] x) => (float[1,4] y)
        <int64 m = {2}, bool go = {1}, float[1] first = {1}, float[1] step = {1},
         float[1] start = {0}, float[1] one = {1}> {
        last, ones = Loop<body = b(int64 i, bool c, float[1] n, float[k] s)
            => (bool d, float[1] longer, float[l] t) {
            d = Identity(c) longer = Add(n, step) area = Mul(n, n)
            size = Cast<to=7>(area) t = Expand(one, size) }>
            (m, go, first, start)
        y = Add(x, ones) }""",
    "lookup_never_starts": loop(2, 0, "Gather(none, i)"),
    "counter_from_loop": """(float[1,4] x) => (float[1,3] y)
        <bool go = {1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] three = {3}> {
        count, last = Loop<body = b(int64 i, bool c, int64[1] n, float[1,4] s)
            => (bool[1] d, int64[1] m, float[1,4] t)
            { m = Add(n, one) d = Less(m, three) t = Sin(s) }>("", go, zero, x)
        y = Slice(last, zero, count, one) }""",
    "scan_with_shapes": """(float[1,4] x) => (float[1,4] y) <int64[1] one = {1}> {
        last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
            body = b(int64[1] n, float[1] e) => (int64[1] m, float[1] t)
            { m = Add(n, one) copies = Expand(e, n) t = ReduceSum(copies) }>(one, x) }""",
}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    results = {}
    for name, text in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 24]> g {text}')
        onnx.save(model, FOLDER / f"{name}.onnx")
        # ONNX Runtime refuses the short masks that the standard allows.
        engine = ReferenceEvaluator if name.startswith("short") else onnxruntime.InferenceSession
        runtime = engine(model.SerializeToString())
        shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
        inputs = random.standard_normal((RUNS, *shape), dtype=np.float32)
        inputs[0] = abs(inputs[0])
        results[f"{name}/x"] = np.concatenate(inputs)
        results[f"{name}/y"] = np.concatenate([runtime.run(None, {"x": x})[0] for x in inputs])
    save_file(results, FOLDER / "results.safetensors")


if __name__ == "__main__":
    main()
