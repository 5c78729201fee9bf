"""The component that supplies a module."""

import copy
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fedproof.core.component import Adopted, Component
from fedproof.core.errors import InputError, describe
from fedproof.core.settings import Table
from fedproof.kernels.jit import Array


class Model(Component):
    kind: ClassVar[str] = "model"
    default_name: ClassVar[str | None] = "mlp"

    weights: str | None = None
    """A safetensors file to start from, such as an earlier run's model.safetensors."""

    @abstractmethod
    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A plain module that maps a batch of inputs of this shape to a score for each class."""

    def build_for_words(self, shape: tuple[int, ...], classes: int, vectors: Tensor | None) -> nn.Module:
        """`vectors` has a row for each token if the data is text."""
        if vectors is not None:
            raise InputError(f"{self.name} can't read text; use text-cnn, or a model of your own")
        return self.build(shape, classes)

    def make(self, sample: Tensor, classes: int, vectors: Tensor | None = None) -> tuple[nn.Module, bool]:
        """The module with its first weights, tried on two inputs, and whether it takes floats rather than tokens."""
        module = self.build_for_words(tuple(sample.shape[1:]), classes, vectors).cpu().float()
        floats = takes_floats(module, sample)
        scores_for(module, sample.to(torch.float32 if floats else torch.int64), classes)
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError("it has no trainable parameters")
        if any(parameter.is_complex() for parameter in module.parameters()):
            raise InputError("it has complex parameters; store their real and imaginary parts instead")
        self._load_weights(module)
        return module, floats

    def make_afresh(self, sample: Tensor, classes: int, vectors: Tensor | None) -> nn.Module:
        """The module with weights that have seen no data."""
        return self.make(sample, classes, vectors)[0]

    def _load_weights(self, module: nn.Module) -> None:
        if self.weights is None:
            return
        try:
            module.load_state_dict(load_file(Path(self.weights).expanduser()))
        except (OSError, SafetensorError) as error:
            raise InputError(f"{self.weights} is not a safetensors file ({describe(error)})", "weights") from error
        except RuntimeError as error:
            raise InputError(f"{self.weights} does not fit this model ({describe(error)})", "weights") from error

    @classmethod
    def adopt(cls, target: Any, keys: Table) -> Any:
        return OwnModel.around(target, keys) if callable(target) else super().adopt(target, keys)


class OwnModel(Adopted, Model):
    """A module, which is copied with its weights, or a function or class that makes one.

    A function with parameters named `shape`, `classes` or `vectors` gets them from the data.
    """

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return self.build_for_words(shape, classes, None)

    def build_for_words(self, shape: tuple[int, ...], classes: int, vectors: Tensor | None) -> nn.Module:
        if isinstance(self.target, nn.Module):
            if self.arguments:
                raise InputError("unknown key; a finished module takes only `weights`", next(iter(self.arguments)))
            return copy_of(self.target)
        try:
            module = self.call(shape=shape, classes=classes, vectors=vectors)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.caption()} failed: {describe(error)}") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"{self.caption()} should return a torch.nn.Module, not {type(module).__name__}")
        return copy_of(module)

    def make_afresh(self, sample: Tensor, classes: int, vectors: Tensor | None) -> nn.Module:
        module = super().make_afresh(sample, classes, vectors)
        if isinstance(self.target, nn.Module):  # it may have been trained
            _forget(module)
        return module


def takes_floats(module: nn.Module, sample: Tensor) -> bool:
    return sample.is_floating_point() or not any(
        isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()
    )


@torch.no_grad()
def scores_for(module: nn.Module, sample: Tensor, classes: int | None = None) -> Tensor:
    """Try a module on two inputs. This also gives lazy layers their size."""
    try:
        scores = module.eval()(sample.clone())
    except Exception as error:
        batch = f"{'floats' if sample.is_floating_point() else 'integers'} of shape {tuple(sample.shape)}"
        raise InputError(f"it fails on a batch of {batch} ({describe(error)})") from error
    if isinstance(scores, Tensor) and scores.shape in ((2,), (2, 1)) and classes in (2, None):
        _refuse_a_sigmoid(module, sample)
        return as_class_scores(scores)
    if not (isinstance(scores, Tensor) and scores.ndim == 2 and scores.shape == (2, classes or scores.shape[1])):
        found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise InputError(f"for 2 examples it should return scores of shape (2, {classes or 'classes'}), not {found}")
    return scores


def outputs_for(module: nn.Module, x: Tensor, labels: Array) -> int:
    """How many classes a finished module has. It must take these inputs, and have these labels."""
    classes = scores_for(module, x[[0, 0]]).shape[1]
    if not np.isin(labels, range(classes)).all():
        raise InputError(f"labels should be numbers from 0 to {classes - 1}, like the model's outputs")
    return classes


def as_class_scores(output: Tensor) -> Tensor:
    """One logit z stands for the scores (0, z)."""
    return output if output.ndim == 2 and output.shape[1] > 1 else nn.functional.pad(output.reshape(-1, 1), (1, 0))


def _refuse_a_sigmoid(module: nn.Module, sample: Tensor) -> None:
    with torch.enable_grad():
        step = module(sample.clone()).grad_fn
    while step and step.name().startswith(("View", "Squeeze", "Unsqueeze", "Select", "Reshape")):
        step = step.next_functions[0][0]
    if step and step.name().startswith("Sigmoid"):
        raise InputError("it ends in a sigmoid, but one output is read as a logit; remove the sigmoid")


@torch.no_grad()
def _forget(module: nn.Module) -> None:
    """Initialise all that is not frozen again. NaN marks whatever no layer takes care of."""
    frozen = [(parameter, parameter.clone()) for parameter in module.parameters() if not parameter.requires_grad]
    trainable = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
    for parameter in trainable.values():
        parameter.fill_(torch.nan)
    for part in module.modules():
        if reset := getattr(part, "reset_parameters", None) or getattr(part, "_reset_parameters", None):
            reset()
    for parameter, values in frozen:
        parameter.copy_(values)
    if left := [name for name, parameter in trainable.items() if parameter.isnan().any()]:
        raise InputError(
            f"its parameter {left[0]!r} may have been trained, and no layer can reset it; pass a function that builds"
            " the module"
        )


def copy_of(module: nn.Module) -> nn.Module:
    """A deep copy that keeps the hooks on parameters, which `deepcopy` drops."""
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise InputError("TorchScript modules can't be copied for training; pass the original nn.Module")
    # Tensors computed from parameters, as weight_norm leaves behind, refuse to be deep-copied.
    computed = [value for part in module.modules() for value in vars(part).values() if getattr(value, "grad_fn", None)]
    twin = copy.deepcopy(module, {id(value): value.detach().clone() for value in computed})
    for original, parameter in zip(module.parameters(), twin.parameters(), strict=True):
        if not nn.parameter.is_lazy(original):
            for hook in (original._backward_hooks or {}).values():
                parameter.register_hook(hook)
    return twin
