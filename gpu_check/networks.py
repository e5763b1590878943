"""The networks of the speed rows, in plain PyTorch. Each one maps a batch to its loss."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.outputs, relu = 4 * width if is_bottleneck else width, nn.ReLU(inplace=True)
        if is_bottleneck:
            body = [conv_norm(inputs, width, 1), relu, conv_norm(width, width, 3, stride), relu]
            self.body = nn.Sequential(*body, conv_norm(width, self.outputs, 1))
        else:
            self.body = nn.Sequential(conv_norm(inputs, width, 3, stride), relu, conv_norm(width, width, 3))
        keeps_shape = stride == 1 and inputs == self.outputs
        self.shortcut = nn.Identity() if keeps_shape else conv_norm(inputs, self.outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(self.body(x).add_(self.shortcut(x)))


class ResNet(nn.Module):
    def __init__(self, depths: list[int], is_bottleneck: bool, has_cifar_stem: bool, classes: int) -> None:
        super().__init__()
        if has_cifar_stem:
            self.body = nn.Sequential(conv_norm(3, 64, 3), nn.ReLU(inplace=True))
        else:
            self.body = nn.Sequential(conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
        channels = 64
        for stage, depth in enumerate(depths):
            for number in range(depth):
                block = ResidualBlock(channels, 64 << stage, 2 if stage > 0 and number == 0 else 1, is_bottleneck)
                self.body.append(block)
                channels = block.outputs
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.head(self.body(images)), labels)


class Attention(nn.Module):
    """Attention with heads of 64 features, and one matrix product for all the projections that share an input."""

    def __init__(self, hidden: int, dropout: float = 0, is_causal: bool = False, is_cross: bool = False) -> None:
        super().__init__()
        self.dropout, self.is_causal = dropout, is_causal
        self.project = nn.Linear(hidden, hidden if is_cross else 3 * hidden)
        self.project_memory = nn.Linear(hidden, 2 * hidden) if is_cross else None
        self.output = nn.Linear(hidden, hidden)

    def forward(self, x: Tensor, mask: Tensor | None = None, memory: Tensor | None = None) -> Tensor:
        if self.project_memory is None:
            parts = self.project(x).chunk(3, -1)
        else:
            parts = self.project(x), *self.project_memory(memory).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(query, key, value, mask, self.dropout, is_causal=self.is_causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


def mlp(hidden: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(hidden, 4 * hidden), activation, nn.Linear(4 * hidden, hidden))


class PreNorm(nn.Module):
    def __init__(self, hidden: int, sublayer: nn.Module) -> None:
        super().__init__()
        self.sublayer, self.norm = sublayer, nn.LayerNorm(hidden)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.sublayer(self.norm(x))


class PostNorm(nn.Module):
    def __init__(self, hidden: int, sublayer: nn.Module) -> None:
        super().__init__()
        self.sublayer, self.dropout, self.norm = sublayer, nn.Dropout(0.1), nn.LayerNorm(hidden)

    def forward(self, x: Tensor, *context: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.sublayer(x, *context)))


def embedding(rows: int, hidden: int, deviation: float = 0.02) -> nn.Embedding:
    return nn.Embedding.from_pretrained(deviation * torch.randn(rows, hidden), freeze=False)


class VisionTransformer(nn.Module):
    def __init__(self, side: int, classes: int, layers: int = 12, hidden: int = 768, patch: int = 16) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, hidden, patch, patch)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, hidden))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + (side // patch) ** 2, hidden))
        sublayers = (part for _ in range(layers) for part in (Attention(hidden), mlp(hidden, nn.GELU())))
        self.body = nn.Sequential(*(PreNorm(hidden, sublayer) for sublayer in sublayers))
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, classes))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(images), -1, -1), patches], 1) + self.positions
        return F.cross_entropy(self.head(self.body(x)[:, 0]), labels)


class Bert(nn.Module):
    """The samples have no padding, so attention needs no mask. Only the masked slots meet the vocabulary."""

    def __init__(self, vocabulary: int, layers: int = 12, hidden: int = 768) -> None:
        super().__init__()
        self.words, self.positions, self.segments = (embedding(rows, hidden) for rows in (vocabulary, 512, 2))
        sublayers = (part for _ in range(layers) for part in (Attention(hidden, 0.1), mlp(hidden, nn.GELU())))
        self.body = nn.Sequential(nn.LayerNorm(hidden), nn.Dropout(0.1), *(PostNorm(hidden, one) for one in sublayers))
        self.transform = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU(), nn.LayerNorm(hidden))
        self.word_bias = nn.Parameter(torch.zeros(vocabulary))
        self.next_sentence = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, 2))

    def forward(self, ids: Tensor, segments: Tensor, slots: Tensor, words: Tensor, follows: Tensor) -> Tensor:
        x = self.body(self.words(ids) + self.segments(segments) + self.positions.weight[: ids.size(1)])
        logits = F.linear(self.transform(x.flatten(0, 1).index_select(0, slots)), self.words.weight, self.word_bias)
        return F.cross_entropy(logits, words) + F.cross_entropy(self.next_sentence(x[:, 0]), follows)


class Gpt2(nn.Module):
    """The head shares the embedding table. There is no dropout, as is usual in pre-training."""

    def __init__(self, vocabulary: int, layers: int = 12, hidden: int = 768) -> None:
        super().__init__()
        self.words, self.positions = embedding(vocabulary, hidden), embedding(1024, hidden)
        sublayers = (
            part for _ in range(layers) for part in (Attention(hidden, is_causal=True), mlp(hidden, nn.GELU("tanh")))
        )
        self.body = nn.Sequential(*(PreNorm(hidden, sublayer) for sublayer in sublayers), nn.LayerNorm(hidden))

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.body(self.words(ids) + self.positions.weight[: ids.size(1)])
        return F.cross_entropy(F.linear(x.flatten(0, 1), self.words.weight), labels)


class LlamaBlock(nn.Module):
    """The heads have 64 features. The projections that share an input are one matrix product."""

    def __init__(self, hidden: int, heads: int, kv_heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads, self.kv_heads = heads, kv_heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(hidden, 1e-5), nn.RMSNorm(hidden, 1e-5)
        linear = partial(nn.Linear, bias=False)
        self.project, self.output = linear(hidden, 64 * (heads + 2 * kv_heads)), linear(64 * heads, hidden)
        self.up, self.down = linear(hidden, 2 * feed_forward), linear(feed_forward, hidden)

    def forward(self, x: Tensor, cosines: Tensor, signed_sines: Tensor) -> Tensor:
        projected = self.project(self.attention_norm(x)).unflatten(-1, (-1, 64))
        turned, value = projected.split([self.heads + self.kv_heads, self.kv_heads], 2)
        turned = torch.addcmul(turned * cosines, turned.roll(32, -1), signed_sines)
        query, key = turned.transpose(1, 2).split([self.heads, self.kv_heads], 1)
        mixed = F.scaled_dot_product_attention(query, key, value.transpose(1, 2), is_causal=True, enable_gqa=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        gates, values = self.up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gates) * values)


class Llama(nn.Module):
    """The head shares the embedding table, and the rotary angles are computed once, in the activations' type."""

    def __init__(self, vocabulary: int, layers: int, hidden: int, **sizes: int) -> None:
        super().__init__()
        self.words, self.norm = embedding(vocabulary, hidden), nn.RMSNorm(hidden, 1e-5)
        self.blocks = nn.ModuleList(LlamaBlock(hidden, **sizes) for _ in range(layers))
        angles = (torch.arange(1024)[:, None] / 10000 ** (torch.arange(32) / 32))[:, None]
        turns = torch.stack([angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], -1)])
        self.turns = turns.bfloat16() if turns.is_cuda else turns

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, *self.turns[:, : ids.size(1)])
        return F.cross_entropy(F.linear(self.norm(x).flatten(0, 1), self.words.weight), labels)


class Translator(nn.Module):
    """Padding is at the end, so causal attention needs no mask. Only the real target tokens meet the vocabulary."""

    def __init__(self, vocabulary: int, smoothing: float, layers: int = 6, hidden: int = 512) -> None:
        super().__init__()
        self.smoothing, self.words = smoothing, embedding(vocabulary, hidden, hidden**-0.5)
        angles = torch.arange(256)[:, None] / 10000 ** (torch.arange(0, hidden, 2) / hidden)
        self.register_buffer("sinusoids", torch.cat([angles.sin(), angles.cos()], 1))

        def stack(make: Callable[[], nn.Module]) -> nn.ModuleList:
            return nn.ModuleList(PostNorm(hidden, make()) for _ in range(layers))

        attention, feed_forward = partial(Attention, hidden), partial(mlp, hidden, nn.ReLU())
        self.encoder_attention, self.encoder_mlp = stack(attention), stack(feed_forward)
        self.decoder_attention, self.decoder_mlp = stack(partial(attention, is_causal=True)), stack(feed_forward)
        self.cross_attention = stack(partial(attention, is_cross=True))

    def embed(self, ids: Tensor) -> Tensor:
        return F.dropout(self.words(ids) * math.sqrt(self.words.embedding_dim) + self.sinusoids[: ids.size(1)], 0.1)

    def forward(self, source: Tensor, mask: Tensor, target: Tensor, slots: Tensor, labels: Tensor) -> Tensor:
        memory, x = self.embed(source), self.embed(target)
        for attend, feed_forward in zip(self.encoder_attention, self.encoder_mlp, strict=True):
            memory = feed_forward(attend(memory, mask))
        memory = memory.to(mask.dtype)  # Autocast would otherwise cast it again in each layer.
        for attend, cross, feed in zip(self.decoder_attention, self.cross_attention, self.decoder_mlp, strict=True):
            x = feed(cross(attend(x), mask, memory))
        logits = F.linear(x.flatten(0, 1).index_select(0, slots), self.words.weight)
        return F.cross_entropy(logits, labels, label_smoothing=self.smoothing)
