"""`stoker summary` counts what torchvision and PyTorch's FLOP counter do."""

import json

import pytest
import torch
import torchvision
from torch.utils.flop_counter import FlopCounterMode

from peers import command


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet50"])
def test_parameters_flops_and_shapes(recipe, tmp_path, name):
    recipe["model"] = name
    recipe["data"]["transforms"]["train"] = [{"type": "resize", "size": 224}]
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    ours = json.loads(command.stoker("summary", tmp_path / "recipe.yaml", "--json"))

    model, theirs = torchvision.models.get_model(name, num_classes=10), {}
    for key, module in model.named_modules():
        if count := sum(parameter.numel() for parameter in module.parameters(recurse=False)):
            module.register_forward_hook(lambda _m, _x, y, k=key, n=count: theirs.update({k: (list(y.shape), n)}))
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, 224, 224))

    assert {layer["name"]: (layer["shape"], layer["parameters"]) for layer in ours["layers"] if layer["name"]} == theirs
    assert ours["parameters"] == sum(parameter.numel() for parameter in model.parameters())
    assert ours["flops"] == counter.get_total_flops()
