"""The rows that every other method is read against."""

from torch import Tensor

from oplbench.algorithms.base import Algorithm, register
from oplbench.algorithms.gradient import GradientAlgorithm
from oplbench.algorithms.packed.logs import Batch


@register
class Logger(Algorithm):
    """The policy that made the log. Nothing is trained; the harness scores its stored logits."""

    name = "logger"


@register
class Supervised(GradientAlgorithm):
    """The skyline: maximum likelihood on the true labels of the training contexts."""

    name = "supervised"
    uses = ("labels",)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        # A method that uses labels gets them as its log's actions.
        return -batch.log_prob(logits).mean(0)
