#!/usr/bin/env python3
"""Time one more token of GPT-2 in Glia and in transformers, in turn. The weights are random.

Each figure is the best median over the rounds.
"""

import argparse
import json
import subprocess

import torch
import transformers
from torch_steps import median_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="path of glia-bench")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_grad_enabled(False)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    prompt = torch.randint(1000, (1, args.context))
    cache = model(prompt).past_key_values

    def extend() -> None:
        model(prompt[:, :1], past_key_values=cache)
        cache.crop(args.context)

    def glia(dtype: str) -> float:
        options = "--threads", args.threads, "--context", args.context, "--dtype", dtype
        command = [args.bench, "generate", "--json", "--seconds", "1", *map(str, options)]
        return json.loads(subprocess.check_output(command))["step_ms"]

    rounds = [
        (median_seconds(extend, 1) * 1e3, glia("float32"), glia("bfloat16"))
        for _ in range(args.rounds)
    ]
    peer, wide, narrow = map(min, zip(*rounds, strict=True))
    print(f"transformers  {peer:6.1f} ms")
    print(f"glia float32  {wide:6.1f} ms, {peer / wide:.2f}x transformers")
    print(f"glia bfloat16 {narrow:6.1f} ms, {wide / narrow:.2f}x float32")


if __name__ == "__main__":
    main()
