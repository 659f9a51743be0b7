"""The methods, by name. Nothing is imported until one is used, so the settings can list them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolingEntry:
    """
    Attributes:
        network: the module in `methods.pooling`, and its subclass of `BagNetwork`.
        graph: whether it reads the edges.
        clusters: whether it takes `DiffPoolSettings`.
    """

    network: str
    graph: bool = False
    clusters: bool = False


POOLING = {
    "diffpool": PoolingEntry("diffpool:diffpool", graph=True, clusters=True),
    "attention": PoolingEntry("comparisons:AttentionPooling"),
    "mean": PoolingEntry("comparisons:MeanPooling"),
    "max": PoolingEntry("comparisons:MaxPooling"),
    "rmdl": PoolingEntry("comparisons:RMDL"),
    "gcn-mean": PoolingEntry("gcn:GCNMeanPooling", graph=True),
    "gcn-max": PoolingEntry("gcn:GCNMaxPooling", graph=True),
}
# Each with its name in torchvision.
TILES = {
    "hcgcn": "",
    "densenet121": "densenet121",
    "shufflenetv2": "shufflenet_v2_x1_0",
    "alexnet": "alexnet",
    "mobilenetv2": "mobilenet_v2",
    "mobilenetv3": "mobilenet_v3_large",
}
