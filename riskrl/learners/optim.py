"""Optimizers behind one call, whose whole state lies in a learner's `state_dict`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from riskrl.checks import unknown


class Stepper(nn.Module, ABC):
    """The parameters must be on their final device."""

    def __init__(self, parameters: Iterable[nn.Parameter], max_norm: float = 1.0) -> None:
        super().__init__()
        self._trained = [p for p in parameters if p.requires_grad]
        self._sizes, self._max_norm = [p.numel() for p in self._trained], max_norm

    def step(self, loss: Tensor, rate: float) -> Tensor:
        """One step down the clipped gradient. Returns its norm before clipping."""
        parts = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        norm = torch.linalg.vector_norm(gradient)
        self._apply_gradient(gradient.div_((norm / self._max_norm).clamp(min=1)), rate)
        return norm

    @abstractmethod
    def _apply_gradient(self, gradient: Tensor, rate: float) -> None: ...


class Adam(Stepper):
    """torch's fused kernel without `torch.optim.Adam`, whose first use takes over a second.

    The parameters become views of one vector.
    """

    mean: Tensor
    square: Tensor
    count: Tensor

    def __init__(
        self, parameters: Iterable[nn.Parameter], max_norm: float = 1.0, beta2: float = 0.99
    ) -> None:
        super().__init__(parameters, max_norm)
        self._flat, self._beta2 = nn.utils.parameters_to_vector(self._trained).detach(), beta2
        nn.utils.vector_to_parameters(self._flat, self._trained)
        self.register_buffer("mean", torch.zeros_like(self._flat))
        self.register_buffer("square", torch.zeros_like(self._flat))
        self.register_buffer("count", self._flat.new_zeros(()))

    def _apply_gradient(self, gradient: Tensor, rate: float) -> None:
        adam(
            [self._flat], [gradient], [self.mean], [self.square], [], [self.count],
            fused=True, lr=rate, beta1=0.9, beta2=self._beta2, eps=1e-8,
            amsgrad=False, weight_decay=0.0, maximize=False,
        )  # fmt: skip


class TorchOptimizer(Stepper):
    """Any `torch.optim.Optimizer`. The learner sets its learning rate at each step."""

    def __init__(self, parameters: Iterable[nn.Parameter], max_norm: float, make: Any) -> None:
        super().__init__(parameters, max_norm)
        kinds = {
            name: kind
            for name, kind in vars(torch.optim).items()
            if isinstance(kind, type) and torch.optim.Optimizer in kind.__mro__[1:]
        }
        if not callable(make) and str(make) not in kinds:
            raise unknown("learner.optimizer", make, kinds)
        self._optimizer = (make if callable(make) else kinds[make])(self._trained)
        if not isinstance(self._optimizer, torch.optim.Optimizer):
            raise ValueError("learner.optimizer must make a torch.optim.Optimizer from parameters")

    def _apply_gradient(self, gradient: Tensor, rate: float) -> None:
        for parameter, part in zip(self._trained, gradient.split(self._sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._optimizer.step()

    def get_extra_state(self) -> Any:
        return self._optimizer.state_dict()

    def set_extra_state(self, state: Any) -> None:
        self._optimizer.load_state_dict(state)


MakeStepper = Callable[[Iterable[nn.Parameter]], Stepper]


def stepper_for(optimizer: Any, default: MakeStepper, max_norm: float = 1.0) -> MakeStepper:
    """`optimizer` is a learner's key: None, a name in `torch.optim`, or a class or its partial."""
    if optimizer is None:
        return default
    return lambda parameters: TorchOptimizer(parameters, max_norm, optimizer)
