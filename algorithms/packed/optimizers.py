"""Optimisers whose rate, decay and state are each member's own. Each matches PyTorch's."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


class Optimizer(ABC):
    """`lr` and `weight_decay` hold one value for each member, as does every parameter's axis 0.

    In a pack of one, parameters may have any shape.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: Tensor | None = None
    ) -> None:
        self._parameters = list(parameters)
        self.lr = lr
        self._decay = weight_decay if weight_decay is not None and weight_decay.any() else None

    def descend(self, loss: Tensor) -> None:
        """Take one step down each member's loss."""
        gradients = self._gradients(loss)
        with torch.no_grad():
            self._update(gradients)

    @abstractmethod
    def _update(self, gradients: Sequence[Tensor]) -> None: ...

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        if loss.shape != self.lr.shape:
            raise ValueError(
                f"a loss should hold one value for each member, shape {tuple(self.lr.shape)}, "
                f"not {tuple(loss.shape)}; average over the rows alone, with .mean(0)"
            )
        # A NaN in the sum harms nobody: each member's gradient is that of its own term.
        found = torch.autograd.grad(loss.sum(), self._parameters, materialize_grads=True)
        return [gradient.contiguous() for gradient in found]

    def _penalised(self, gradient: Tensor, parameter: Tensor) -> Tensor:
        if self._decay is None:
            return gradient
        return gradient.addcmul(parameter, _along(self._decay, parameter))

    def _state(self, value: float = 0) -> list[Tensor]:
        return [torch.full_like(parameter, value) for parameter in self._parameters]


class Adam(Optimizer):
    """Adam with decoupled weight decay (AdamW)."""

    _BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8

    def __init__(
        self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: Tensor | None = None
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        self._means, self._squares, self._moves = self._state(), self._state(), self._state()
        self._steps = torch.zeros_like(lr)
        self._in_step = True

    def descend(self, loss: Tensor, where: Tensor | None = None) -> None:
        """Take one step down each member's loss. Members outside `where` stay as they are."""
        if where is None and self._in_step:
            return super().descend(loss)
        self._in_step = False
        gradients = self._gradients(loss)
        with torch.no_grad():
            moving = torch.ones_like(self.lr, dtype=torch.bool) if where is None else where
            # Zero times an infinite gradient would not be zero.
            gradients = [g.where(_along(moving, g), 0) for g in gradients]
            return self._update_some(gradients, moving.to(self.lr.dtype))

    def _update(self, gradients: Sequence[Tensor]) -> None:
        # PyTorch's fused kernel is three times as fast as separate operations, but takes one
        # rate. Run on a scratch buffer at rate 1 and decay 1, it overwrites it with the unit move.
        self._steps += 1
        torch._fused_adamw_(
            self._moves,
            list(gradients),
            self._means,
            self._squares,
            [],
            [self._steps[0]] * len(gradients),
            lr=1.0,
            beta1=self._BETA1,
            beta2=self._BETA2,
            weight_decay=1.0,
            eps=self._EPSILON,
            amsgrad=False,
            maximize=False,
        )
        self._apply(self.lr, self.lr)

    def _update_some(self, gradients: Sequence[Tensor], moving: Tensor) -> None:
        self._steps += moving
        steps = self._steps.clamp(min=1).double()
        first = (1 - self._BETA1**steps).to(moving.dtype)
        second = (1 - self._BETA2**steps).sqrt().to(moving.dtype)
        for gradient, mean, square, move in zip(
            gradients, self._means, self._squares, self._moves, strict=True
        ):
            mean.lerp_(gradient, _along((1 - self._BETA1) * moving, mean))
            square.lerp_(torch.square(gradient, out=move), _along((1 - self._BETA2) * moving, mean))
            torch.sqrt(square, out=move).add_(_along(self._EPSILON * second, mean))
            torch.div(mean, move, out=move)
        self._apply(self.lr * moving, -self.lr * moving * second / first)

    def _apply(self, lr: Tensor, scale: Tensor) -> None:
        for parameter, move in zip(self._parameters, self._moves, strict=True):
            if self._decay is not None:
                parameter.mul_(_along(1 - lr * self._decay, parameter))
            parameter.addcmul_(move, _along(scale, parameter))


class Adagrad(Optimizer):
    """AdaGrad with its accumulator starting at 1, as in POEM's stochastic solver."""

    def __init__(
        self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: Tensor | None = None
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        self._sums = self._state(1)

    def _update(self, gradients: Sequence[Tensor]) -> None:
        for parameter, raw, total in zip(self._parameters, gradients, self._sums, strict=True):
            gradient = self._penalised(raw, parameter)
            total.addcmul_(gradient, gradient)
            parameter.addcmul_(total.rsqrt().mul_(gradient), _along(self.lr, parameter), value=-1)


class Sgd(Optimizer):
    """Gradient descent with momentum 0.9."""

    def __init__(
        self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: Tensor | None = None
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        self._velocities = self._state()

    def _update(self, gradients: Sequence[Tensor]) -> None:
        for parameter, raw, speed in zip(
            self._parameters, gradients, self._velocities, strict=True
        ):
            speed.mul_(0.9).add_(self._penalised(raw, parameter))
            parameter.addcmul_(speed, _along(self.lr, parameter), value=-1)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "adagrad": Adagrad, "sgd": Sgd}


def _along(per_member: Tensor, parameter: Tensor) -> Tensor:
    return per_member.view(-1, *[1] * (parameter.ndim - 1))
