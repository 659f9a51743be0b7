"""HC-GCN's equations in plain float32 torch, written apart from the product's own modules."""

import torch
from torch.nn import functional


def act(x):
    return torch.tanh(x) * torch.sigmoid(x)


def unit(module, x):
    return module[2](act(module[0](x)))


def pool(gate, x):
    scores = functional.conv2d(x, gate.score.weight[..., None, None], gate.score.bias)
    return (scores.flatten(2).softmax(dim=2) * x.flatten(2)).sum(dim=2)


def mlp(gate, z):
    first, norm, _, second = gate.mlp
    return second(torch.tanh(norm(first(z))))


def cell(module, x, block="full"):
    q = unit(module.squeeze[1], unit(module.squeeze[0], x))
    e = unit(module.excite, q)
    if block == "residual":
        return q + e
    forget = torch.sigmoid(mlp(module.forget, pool(module.forget, q)))[..., None, None]
    if block == "forget":
        return forget * q + e
    z = pool(module.update, e)
    return forget * q + (z + mlp(module.update, z))[..., None, None]


def network(model, x):
    x = model.features[:4](x)
    for layer in model.features[4:-2]:
        transition = layer.squeeze[1][2].stride == (2, 2)
        x = cell(layer, x) if transition else torch.cat([x, cell(layer, x)], dim=1)
    return model.head(act(model.features[-2](x)).mean(dim=(2, 3)))
