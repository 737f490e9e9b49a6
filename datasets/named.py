"""The public data sets that a campaign can ask for by name."""

from typing import ClassVar

import numpy as np

from oplbench.datasets.actions import Categorical
from oplbench.datasets.adapter import Adapter, register_adapter
from oplbench.datasets.files import PublishedFile
from oplbench.datasets.labelled import LabelledData
from oplbench.datasets.libsvm import Libsvm

_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multilabel"


@register_adapter
class Digits(Adapter):
    """Handwritten digits that ship with scikit-learn: 10 classes, 64 features."""

    name = "digits"
    citation = "Alpaydin and Kaynak, 1998"

    def load(self) -> LabelledData:
        from sklearn.datasets import load_digits  # slow to import, and workers never need it

        features, labels = load_digits(return_X_y=True)
        test = np.arange(len(labels)) % 4 == 3
        return LabelledData(
            space=Categorical(10),
            train_features=features[~test],
            train_labels=labels[~test],
            test_features=features[test],
            test_labels=labels[test],
        )


class _LibsvmCollection(Adapter):
    train: ClassVar[PublishedFile]
    test: ClassVar[PublishedFile]

    def load(self) -> LabelledData:
        return Libsvm(train=self.train.fetch(), test=self.test.fetch(), multilabel=True).load()


@register_adapter
class Yeast(_LibsvmCollection):
    """Gene functions: 14 labels, 103 features."""

    name = "yeast"
    citation = "Elisseeff and Weston, 2001"
    train = PublishedFile(
        name,
        f"{_LIBSVM}/yeast_train.svm.bz2",
        "02eb850fe13082d95f160c1b63befd8fd71535181e2a4cbe97d74060b9090646",
    )
    test = PublishedFile(
        name,
        f"{_LIBSVM}/yeast_test.svm.bz2",
        "56e388892b4f06e25b26e60493b55ae0605d01b48bb5b546c4d72d37d1600e24",
    )


@register_adapter
class Scene(_LibsvmCollection):
    """Landscape photographs: 6 labels, 294 features."""

    name = "scene"
    citation = "Boutell, Luo, Shen and Brown, 2004"
    train = PublishedFile(
        name,
        f"{_LIBSVM}/scene_train.bz2",
        "fdb733d7776dfb7cb78f0f8680affd88b6deeb28e3311e48854ca54bb314d42a",
    )
    test = PublishedFile(
        name,
        f"{_LIBSVM}/scene_test.bz2",
        "f6193c55e155fd1e67698568483cf0777ada0479bd223e09e06ca728485a55ce",
    )
