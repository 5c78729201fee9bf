"""A fully connected layer for many models at once.

Model m owns rows starts[m]:starts[m + 1] of the batch. Its parameters lie in row m of `weights`, in
PyTorch's order from `offset` on: the matrix, then `biases` biases. One row of weights serves all models.
"""

from .jit import Array, kernel
from .matmul import NONE, ONE, multiply, transpose
from .simd import at


@kernel
def forward(
    x: Array, starts: Array, weights: Array, offset: int, biases: int, relu: bool, packed: Array, out: Array
) -> None:
    inputs, outputs, stride = x.shape[1], out.shape[1], packed.shape[1]
    matrix = at(weights, offset)
    for model in range(len(starts) - 1):
        if model < len(weights):
            matrix = at(weights, model * weights.shape[1] + offset)
            transpose(matrix, outputs, inputs, inputs, at(packed, 0), stride)
        first, count = starts[model], starts[model + 1] - starts[model]
        y, bias = at(out, first * outputs), at(matrix, inputs * outputs)
        rows = at(x, first * inputs)
        multiply(rows, inputs, count, ONE, inputs, at(packed, 0), stride, outputs, bias, biases, y, outputs)
        if relu:
            for i in range(count * outputs):
                y[i] = 0 if y[i] < 0 else y[i]


@kernel
def silence(slopes: Array, out: Array) -> None:
    """ReLU's backward pass, in place."""
    slope, y = at(slopes, 0), at(out, 0)
    for i in range(out.size):
        slope[i] = 0 if y[i] <= 0 else slope[i]


@kernel
def weight_gradients(x: Array, starts: Array, slopes: Array, offset: int, biases: int, out: Array) -> None:
    inputs, outputs = x.shape[1], slopes.shape[1]
    for model in range(len(starts) - 1):
        first, count = starts[model], starts[model + 1] - starts[model]
        matrix, slope = at(out, model * out.shape[1] + offset), at(slopes, first * outputs)
        rows = at(x, first * inputs)
        multiply(slope, ONE, outputs, outputs, count, rows, inputs, inputs, matrix, NONE, matrix, inputs)
        bias = at(matrix, inputs * outputs)
        for j in range(biases):
            bias[j] = 0
        for i in range(count):
            for j in range(biases):
                bias[j] += slope[i * outputs + j]


@kernel
def input_gradients(starts: Array, slopes: Array, weights: Array, offset: int, out: Array) -> None:
    inputs, outputs = out.shape[1], slopes.shape[1]
    for model in range(len(starts) - 1):
        first, count = starts[model], starts[model + 1] - starts[model]
        matrix = at(weights, model % len(weights) * weights.shape[1] + offset)
        slope, target = at(slopes, first * outputs), at(out, first * inputs)
        multiply(slope, outputs, count, ONE, outputs, matrix, inputs, inputs, matrix, NONE, target, inputs)
