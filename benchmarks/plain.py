"""MVP and DAP the plain way: timm's blocks in fp32, nothing kept, nothing shared, nothing in closed form."""

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn


class PlainMVP(nn.Module):
    def __init__(self, vit: VisionTransformer, classes: int) -> None:
        super().__init__()
        self.vit, width = vit.requires_grad_(False), vit.embed_dim
        self.shared, self.pool = nn.Parameter(torch.randn(2, 5, width)), nn.Parameter(torch.randn(10, 3, 20, width))
        self.keys, self.masks = nn.Parameter(torch.randn(10, width)), nn.Parameter(-torch.ones(10, classes))
        self.head, self.counts = nn.Linear(width, classes), nn.Buffer(torch.zeros(10))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = self.vit._pos_embed(self.vit.patch_embed(images))
        query = self.vit.blocks[:-1](tokens)[:, 0]
        distances = 1 - F.cosine_similarity(query[:, None], self.keys, dim=-1)
        chosen, length = (distances * (self.counts + 1)).argmin(dim=1), tokens.shape[1]
        prompts = [*(prompt.expand(len(images), -1, -1) for prompt in self.shared), *self.pool[chosen].unbind(1)]
        for index, block in enumerate(self.vit.blocks):
            tokens = block(torch.cat([tokens, *prompts[index : index + 1]], dim=1))[:, :length]
        return self.vit.norm(tokens)[:, 0], 2 * self.masks[chosen].sigmoid(), distances

    def logits(self, images: Tensor) -> Tensor:
        features, masks, _ = self(images)
        return self.head(features) * masks

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        features, masks, distances = self(images)
        own = F.cross_entropy(self.head(features.detach()) * masks.detach(), labels, reduction="none")
        gradients = torch.stack([torch.autograd.grad(each, self.head.weight, retain_graph=True)[0] for each in own])
        ignore = 1 - F.cosine_similarity(gradients[torch.arange(len(labels)), labels], gradients.mean(dim=0)[labels])
        benefit = 1.5 - F.cosine_similarity(features, self.head.weight[labels]).detach()
        losses = F.cross_entropy(self.head(features / benefit[:, None]) * masks, labels, reduction="none")
        between_keys = 1 - F.cosine_similarity(self.keys[:, None], self.keys, dim=-1)
        positive, negative = ((each / (self.counts + 1)).exp().sum() for each in (distances, between_keys))
        return 0.5 * losses.mean() + 0.5 * (ignore**2 * losses).mean() - (negative / (positive + negative)).log()


class PlainPrompts(nn.Module):
    """Prompt tuning, as in each of DAP's phases."""

    def __init__(self, vit: VisionTransformer, classes: int, length: int = 25) -> None:
        super().__init__()
        self.vit, self.head = vit.requires_grad_(False), nn.Linear(vit.embed_dim, classes)
        self.prompt = nn.Parameter(torch.rand(length, vit.embed_dim))

    def logits(self, images: Tensor) -> Tensor:
        tokens = self.vit._pos_embed(self.vit.patch_embed(images))
        prompts = (self.prompt + self.vit.pos_embed[0, 0]).expand(len(images), -1, -1)
        outputs = self.vit.norm(self.vit.blocks(torch.cat([tokens[:, :1], prompts, tokens[:, 1:]], dim=1)))
        return self.head(outputs[:, 1 : 1 + len(self.prompt)].mean(dim=1))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(images), labels)
