"""Attention pooling: the yardstick that a graph has to beat."""

from torch import Tensor, nn

from napari_histograph.nn.adjacency import Adjacency
from napari_histograph.nn.bag import BagNetwork, Output, Pooling


class Attention(nn.Module):
    """a = softmax over patches of w^T (tanh(V h) * sigmoid(U h)), from (N, d) to (N, 1)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 2 * (width // 2))
        self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        value, gate = self.gates(embeddings).chunk(2, dim=-1)
        return self.score(value.tanh() * gate.sigmoid()).softmax(dim=0)


def patch_embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.LeakyReLU())


def classifier_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), nn.Linear(width, classes))


class AttentionPooling(BagNetwork):
    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(features)
        self.embed = patch_embedding(features, width)
        self.attention = Attention(width)
        self.head = classifier_head(width, classes)

    def pool(self, features: Tensor, adjacency: Adjacency) -> Pooling:
        embeddings = self.embed(features)
        return Pooling(embeddings, self.attention(embeddings), embeddings.new_ones(1, 1))

    def classify(self, values: Tensor, pooling: Pooling) -> Output:
        return Output(self.head(values[..., 0, :]), [pooling])
