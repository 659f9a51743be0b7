"""The layers that several networks share."""

from torch import Tensor, nn

from napari_histograph.methods.pooling.adjacency import Adjacency, shares


class Attention(nn.Module):
    """a = softmax over patches of w^T (tanh(V h) * sigmoid(U h)), from (N, d) to (N, 1)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(width, 2 * (width // 2))
        self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(
        self, embeddings: Tensor, adjacency: Adjacency, prior: Tensor | float = 0.0
    ) -> Tensor:
        """`prior` is added to the scores."""
        value, gate = self.gates(embeddings).chunk(2, dim=-1)
        return shares(self.score(value.tanh() * gate.sigmoid()) + prior, adjacency)


def last_linear(network: nn.Module) -> nn.Linear:
    return [part for part in network.modules() if isinstance(part, nn.Linear)][-1]


def patch_embedding(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, width), nn.LeakyReLU())


def classifier_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), nn.Linear(width, classes))
