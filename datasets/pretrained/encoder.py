"""Rows of pixels to a pretrained network's features, for training and for `predict` alike."""

from math import prod
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from oplbench.common.errors import UserError
from oplbench.common.plugins.global_state import standard_state
from oplbench.datasets.arrays import Array, Features, ImageShape
from oplbench.datasets.encoder import Encoder, Notices, Origin, Ranges
from oplbench.datasets.files.options import Dialect
from oplbench.datasets.pretrained.resnet import Resnet
from oplbench.datasets.readers.log_arrays import MatrixEncoder

_PIXELS_AT_ONCE = 1 << 20


class PretrainedEncoder(Encoder):
    """It names the weights, and does not hold them."""

    format = "pretrained"

    source: str
    sha256: str
    size: Annotated[int, Field(ge=32, le=1024)]
    image_shape: ImageShape
    width: int

    @property
    def n_features(self) -> int:
        return self.width

    def origins(self) -> list[Origin]:
        return [Origin("image", 0, self.width)]

    def identity(self) -> object:
        return {key: value for key, value in self.to_json().items() if key != "source"}

    def of_pixels(self, pixels: Array, network: Resnet) -> Array:
        if self.image_shape[0] not in (1, 3):
            raise UserError(f"the images have {self.image_shape[0]} channels, not 1 or 3")
        step = max(1, _PIXELS_AT_ONCE // self.size**2)
        features = np.empty((len(pixels), self.width), np.float32)
        with standard_state():
            for start in range(0, len(pixels), step):
                images = torch.tensor(pixels[start : start + step]).view(-1, *self.image_shape)
                if images.min() < 0 or images.max() > 1:
                    raise UserError("the pixels should lie between 0 and 1; divide bytes by 255")
                features[start : start + step] = network.features(images, self.size).numpy()
        return features

    def _read(self, source: Any, spelling: Dialect, ranges: Ranges) -> tuple[Features, Notices]:
        pixels, _ = MatrixEncoder(width=prod(self.image_shape), sparse=False)._read(
            source, spelling, ranges
        )
        if (network := Resnet(self.source)).sha256 != self.sha256:
            raise UserError(f"{self.source}: its weights are not those that the policy learned on")
        return self.of_pixels(pixels, network), []
