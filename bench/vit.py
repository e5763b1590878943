"""The ViT row: 6 layers of 192 on patches of 4 × 4 pixels, against transformers' model."""

import transformers
from torch import Tensor, nn

from bench import image_side, peer
from bench.measure import Contest


class Logits(nn.Module):
    """Makes transformers' classifier return its logits alone."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(images).logits
        return logits


class VitContest(Contest):
    PEER = "bench.vit"

    def load_twin(self) -> nn.Module:
        return Logits(transformers.ViTForImageClassification.from_pretrained(self.start, attn_implementation="eager"))


def side(rank: peer.Rank) -> dict[str, float]:
    return image_side.train(rank, Logits(transformers.ViTForImageClassification.from_pretrained(rank.start)))


if __name__ == "__main__":
    peer.main(side)
