"""The patch embedding and first encoder block of a Vision Transformer, from `mc.ops`.

The weights are google/vit-base-patch16-224's, a download of 350 MB, which needs
`pip install huggingface_hub safetensors`. The result is compared with float64 NumPy.
"""

import argparse
import math

import numpy as np

import mtlcompute as mc
from mtlcompute import ops

MODEL = "google/vit-base-patch16-224"
HEADS = 12
EPS = 1e-12
PREFIXES = ("vit.embeddings.", "vit.encoder.layer.0.")

# MSL has no erf. This is formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7.
GELU = """
float gelu(float x) {
    float z = abs(x) * M_SQRT1_2_F, t = 1 / (1 + 0.3275911f * z);
    float series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f
                 + t * (-1.453152027f + t * 1.061405429f)));
    float tail = 0.5f * t * series * exp(-z * z);
    return x * (x < 0 ? tail : 1 - tail);
}
"""

Weights = dict[str, np.ndarray]


def download() -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as file:
        names = file.keys()
        return {
            name.removeprefix(prefix): file.get_tensor(name)
            for name in names
            for prefix in PREFIXES
            if name.startswith(prefix)
        }


class Block:
    """Maps images, (batch, channels, height, width), to (batch, 1 + patches, hidden)."""

    def __init__(self, dev: mc.Device, weights: Weights, dtype: str = "float32") -> None:
        self.dev = dev
        self.weights = {name: dev.array(array, dtype) for name, array in weights.items()}
        hidden = weights["cls_token"].size
        self.averaging = dev.full((1, hidden), 1 / hidden, dtype)
        self.add = dev.pointwise("in T a, in T b, out T c", "c = a + b;")
        self.subtract = dev.pointwise("in T a, in T b, out T c", "c = a - b;")
        self.gelu = dev.pointwise("in T x, out T y", "y = gelu(x);", preamble=GELU)

    def layer(self, name: str) -> tuple[mc.Buffer, mc.Buffer]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def embed(self, images: mc.Buffer) -> mc.Buffer:
        weight, bias = self.layer("patch_embeddings.projection")
        positions = self.weights["position_embeddings"]
        tokens = self.dev.empty((len(images), *positions.shape[1:]), images.dtype)
        tokens[:, :1] = self.weights["cls_token"]
        ops.patch_embed(images, weight, bias, patch_size=weight.shape[-1], out=tokens[:, 1:])
        return self.add(tokens, positions, tokens)

    def layer_norm(self, x: mc.Buffer, name: str) -> mc.Buffer:
        weight, bias = self.layer(name)
        centred = self.subtract(x, ops.linear(x, self.averaging))
        return self.add(ops.rms_norm(centred, weight, EPS), bias)

    def attend(self, x: mc.Buffer) -> mc.Buffer:
        def by_head(tokens: mc.Buffer) -> mc.Buffer:  # a view, not a copy
            return tokens.reshape(*x.shape[:2], HEADS, -1).transpose(0, 2, 1, 3)

        q, k, v = (
            by_head(ops.linear(x, *self.layer(f"attention.attention.{name}")))
            for name in ("query", "key", "value")
        )
        mixed = self.dev.empty_like(x)
        ops.attention(q, k, v, out=by_head(mixed))
        return ops.linear(mixed, *self.layer("attention.output.dense"))

    def __call__(self, images: mc.Buffer) -> mc.Buffer:
        x = self.embed(images)
        x = self.add(x, self.attend(self.layer_norm(x, "layernorm_before")))
        inner = ops.linear(self.layer_norm(x, "layernorm_after"), *self.layer("intermediate.dense"))
        return self.add(x, ops.linear(self.gelu(inner), *self.layer("output.dense")))


def reference(weights: Weights, images: np.ndarray) -> np.ndarray:
    def dense(x: np.ndarray, name: str) -> np.ndarray:
        weight = weights[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + weights[f"{name}.bias"]

    def layer_norm(x: np.ndarray, name: str) -> np.ndarray:
        normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPS)
        return normed * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    batch, channels, height, width = images.shape
    side = weights["patch_embeddings.projection.weight"].shape[-1]
    cut = images.astype(np.float64).reshape(batch, channels, height // side, side, -1, side)
    patches = cut.transpose(0, 2, 4, 1, 3, 5).reshape(batch, height * width // side**2, -1)
    first = np.repeat(weights["cls_token"], batch, axis=0)
    x = np.concatenate([first, dense(patches, "patch_embeddings.projection")], axis=1)
    x += weights["position_embeddings"]

    normed = layer_norm(x, "layernorm_before")
    q, k, v = (
        dense(normed, f"attention.attention.{name}").reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = powers / powers.sum(-1, keepdims=True) @ v
    x += dense(mixed.swapaxes(1, 2).reshape(x.shape), "attention.output.dense")

    inner = dense(layer_norm(x, "layernorm_after"), "intermediate.dense")
    gelu = inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
    return x + dense(gelu, "output.dense")


def error(block: Block, weights: Weights, images: np.ndarray) -> float:
    """The largest error in any token, as a fraction of that token's norm."""
    actual = block(block.dev.array(images, block.averaging.dtype)).numpy()
    expected = reference(weights, images)
    return np.max(np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    dtype = parser.parse_args().dtype
    dev, weights = mc.Device(), download()
    block = Block(dev, weights, dtype)
    images = np.random.default_rng(0).uniform(-1, 1, (2, 3, 224, 224))
    print(f"{dev.name}, {dtype}: relative error {error(block, weights, images):.1e}")
    on_device = dev.array(images, dtype)
    print(dev.benchmark(lambda: block(on_device), nwarmup=2, nbench=5))


if __name__ == "__main__":
    main()
