"""Eight-bit linear layers, for speed on x86 processors.

PyTorch's own dynamic quantisation takes one scale for a whole tensor, and the few huge activations of a language model
then round everything else to zero. So each input is centred, its channels are evened out against the weights (Xiao et
al. 2023, SmoothQuant), a Hadamard rotation spreads what outliers remain (Ashkboos et al. 2024, QuaRot), and each token
gets a scale of its own. The weights undo all of that, so only rounding changes the product.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_BLOCK = 64
# AVX2 adds two products in 16 bits, and 2 * 255 * 63 is the most that fits.
_WEIGHT_STEPS = 63
_INPUT_STEPS = 127
_MULTIPLY = "linear_with_input_q_dq_qweight_dq_output_fp32"


def available() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(torch.ops.quantized, _MULTIPLY)


@contextmanager
def calibrating(network: Any) -> Iterator[None]:
    """Watch one pass through the network, then replace the linear layers that it used."""
    inputs: dict[Any, Any] = {}

    def watch(layer: Any, arguments: Any) -> None:
        # The first token's activations are a thousand times the others'.
        inputs[layer] = arguments[0].reshape(-1, layer.in_features)[1:]

    hooks = [
        layer.register_forward_pre_hook(watch)
        for layer in network.modules()
        if type(layer) is torch.nn.Linear and layer.in_features % _BLOCK == 0
    ]
    yield
    while hooks:
        hooks.pop().remove()
    rotation = torch.ones(1, 1)
    while len(rotation) < _BLOCK:
        rotation = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, rotation)
    for name in [name for name, layer in network.named_modules() if len(inputs.get(layer, ())) > 1]:
        layer = network.get_submodule(name)
        network.set_submodule(name, _Linear(layer, inputs.pop(layer), rotation))


class _Linear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, exact: Any, inputs: Any, rotation: Any) -> None:
        super().__init__()
        weight, centre, spread = exact.weight.detach(), inputs.mean(0), inputs.std(0)
        # A channel that was quiet in so short a sample may not be quiet in another text.
        spread += 0.3 * spread.mean() + 1e-6
        self.rotation = rotation
        self.gain = (torch.einsum("oi,oi->i", weight, weight).sqrt().add_(1e-6) / spread).sqrt()
        self.shift = -centre * self.gain
        self.offset = exact.forward(centre)
        levelled, scale = self._levelled(weight / self.gain)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            steps = torch._make_per_channel_quantized_tensor(
                levelled.mul_(_WEIGHT_STEPS).round_().to(torch.int8),
                scale.flatten().double() / _WEIGHT_STEPS,
                torch.zeros(len(weight), dtype=torch.long),
                0,
            )
        self.packed = torch.ops.quantized.linear_prepack(steps, None)
        self.multiply = getattr(torch.ops.quantized, _MULTIPLY)

    def _levelled(self, rows: Any) -> tuple[Any, Any]:
        """The rows rotated and scaled to lie within -1 and 1, and their scales."""
        rotated = (rows.reshape(-1, _BLOCK) @ self.rotation).view(rows.shape)
        scale = torch.maximum(rotated.amax(-1, keepdim=True), -rotated.amin(-1, keepdim=True)).clamp_min_(1e-12)
        return rotated.div_(scale), scale

    def forward(self, rows: Any) -> Any:
        levelled, scale = self._levelled(torch.addcmul(self.shift, rows, self.gain))
        product = self.multiply(levelled, 1 / _INPUT_STEPS, 128, self.packed)
        return torch.addcmul(self.offset, product, scale, out=product)
