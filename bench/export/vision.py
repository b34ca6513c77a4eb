"""Image classifiers and detectors, and the MLP."""

import timm
import torch
import torchvision
import transformers
from torch import nn

from bench.export import Call, Recipe, recipe
from bench.export.yolo import Detector


def calibrated(model: nn.Module) -> nn.Module:
    """Fits BatchNorm to the random weights, as training would, so that activations neither fade nor grow."""
    model.eval()
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            # Most units start active: otherwise a deep random network amplifies rounding errors.
            nn.init.uniform_(norm.weight, 0.5, 1)
            nn.init.uniform_(norm.bias, 0, 1)
            norm.momentum = 1
            norm.train()
    with torch.no_grad():
        model(torch.randn(8, 3, 224, 224))
    return model


@recipe
def mlp() -> Recipe:
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8)
    return Recipe(nn.Sequential(*layers), ["output"], dynamo=True)


@recipe
def resnet18() -> Recipe:
    return Recipe(timm.create_model("resnet18.a1_in1k", pretrained=True), ["logits"], dynamo=False)


@recipe
def resnet50() -> Recipe:
    return Recipe(timm.create_model("resnet50.a1_in1k", pretrained=True), ["logits"], dynamo=True)


@recipe
def mobilenet_v2() -> Recipe:
    return Recipe(calibrated(torchvision.models.mobilenet_v2()), ["logits"], dynamo=True)


@recipe
def efficientnet_b0() -> Recipe:
    return Recipe(calibrated(torchvision.models.efficientnet_b0()), ["logits"], dynamo=False)


@recipe
def vit_base() -> Recipe:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Recipe(Call(model, lambda model, pixels: model(pixels).logits), ["logits"], dynamo=True)


@recipe
def dinov2_small() -> Recipe:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    call = Call(model, lambda model, pixels: model(pixels).last_hidden_state)
    return Recipe(call, ["last_hidden_state"], dynamo=False)


@recipe
def detr() -> Recipe:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Recipe(Call(model, lambda model, pixels: model(pixels)[:2]), ["logits", "boxes"], dynamo=False)


@recipe
def yolo() -> Recipe:
    return Recipe(calibrated(Detector()), ["boxes", "scores", "classes"], dynamo=False)
