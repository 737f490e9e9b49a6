"""Action spaces, bandit logs, and the adapters that read data sets."""

from oplbench.common.validation import CampaignPath
from oplbench.datasets import libsvm, named  # noqa: F401  (they register the built-in adapters)
from oplbench.datasets.actions import ActionSpace, Categorical, MultiLabel
from oplbench.datasets.adapter import Adapter, register_adapter
from oplbench.datasets.labelled import LabelledData
from oplbench.datasets.log import BanditLog, LogKind

__all__ = [
    "ActionSpace",
    "Adapter",
    "BanditLog",
    "CampaignPath",
    "Categorical",
    "LabelledData",
    "LogKind",
    "MultiLabel",
    "register_adapter",
]
