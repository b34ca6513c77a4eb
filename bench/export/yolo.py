"""A small detector in the style of YOLO: split-and-concatenate stages, a feature pyramid, and NMS."""

import torch
import torchvision
from torch import Tensor, nn

CLASSES = 80
BINS = 16  # Each side of a box is the mean of a distribution over this many distances.
MIN_SCORE = 0.3
MAX_OVERLAP = 0.45


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through residual blocks, and every step's result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = conv(inputs, outputs, 1)
        self.blocks = nn.ModuleList(nn.Sequential(conv(half, half), conv(half, half)) for _ in range(depth))
        self.leave = conv((depth + 2) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, dim=1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(torch.cat(parts, dim=1))


class Pools(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv(channels, channels // 2, 1)
        self.leave = conv(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, stride=1, padding=2))
        return self.leave(torch.cat(parts, dim=1))


class Head(nn.Module):
    """Gives each cell of the first image a row: a box in pixels, then a score for each class."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.sides = nn.Sequential(conv(channels, 64), conv(64, 64), nn.Conv2d(64, 4 * BINS, 1))
        self.classes = nn.Sequential(conv(channels, 80), conv(80, 80), nn.Conv2d(80, CLASSES, 1))

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = torch.meshgrid(torch.arange(x.shape[2]), torch.arange(x.shape[3]), indexing="ij")
        centres = torch.stack((columns, rows)).reshape(2, -1) + 0.5
        chances = self.sides(x)[0].reshape(4, BINS, -1).softmax(dim=1)
        before, after = (chances * torch.arange(BINS).reshape(BINS, 1)).sum(dim=1).chunk(2)
        boxes = torch.cat((centres - before, centres + after)) * self.stride
        # Spreads the untrained scores, so that few pass and their order does not hang on rounding.
        scores = (4 * self.classes(x)[0].flatten(1) - 8).sigmoid()
        return torch.cat((boxes, scores)).T


def merge(coarse: Tensor, fine: Tensor) -> Tensor:
    return torch.cat((nn.functional.interpolate(coarse, scale_factor=2.0), fine), dim=1)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stem = conv(3, 16, stride=2), conv(16, 32, stride=2), Stage(32, 32)
        self.down8 = nn.Sequential(*stem, conv(32, 64, stride=2), Stage(64, 64, depth=2))
        self.down16 = nn.Sequential(conv(64, 128, stride=2), Stage(128, 128, depth=2))
        self.down32 = nn.Sequential(conv(128, 256, stride=2), Stage(256, 256), Pools(256))
        self.up16 = Stage(256 + 128, 128)
        self.up8 = Stage(128 + 64, 64)
        self.heads = nn.ModuleList((Head(64, 8), Head(128, 16), Head(256, 32)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.down8(images)
        middle = self.down16(fine)
        coarse = self.down32(middle)
        middle = self.up16(merge(coarse, middle))
        fine = self.up8(merge(middle, fine))
        cells = torch.cat([head(x) for head, x in zip(self.heads, (fine, middle, coarse), strict=True)])
        cells = cells[cells[:, 4:].amax(dim=1) > MIN_SCORE]
        boxes = cells[:, :4]
        scores, classes = cells[:, 4:].max(dim=1)
        kept = torchvision.ops.nms(boxes, scores, MAX_OVERLAP)
        return boxes[kept], scores[kept], classes[kept]
