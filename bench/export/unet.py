"""A U-Net: each level pools, recurses, grows back by a transposed convolution, and joins its own features."""

import torch
from torch import Tensor, nn


def two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in inputs, outputs:
        layers += nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    return nn.Sequential(*layers)


class Level(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        inner = Level(width, 2 * width, depth - 1) if depth > 1 else two_convolutions(width, 2 * width)
        self.enter = two_convolutions(inputs, width)
        self.coarse = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, stride=2))
        self.leave = two_convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.enter(x)
        return self.leave(torch.cat((self.coarse(fine), fine), dim=1))


def segmenter(classes: int) -> nn.Module:
    return nn.Sequential(Level(3, 32, depth=4), nn.Conv2d(32, classes, 1))
