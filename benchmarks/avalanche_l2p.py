"""Avalanche's L2P, for `benchmarks.l2p`. It runs in Avalanche's environment, and does what each line of input names."""

import sys
from types import SimpleNamespace

import torch
from avalanche.training.supervised.l2p import LearningToPrompt


def main(batch: int, device: str) -> None:
    torch.set_num_threads(1)
    strategy = LearningToPrompt(
        model_name="vit_base_patch16_224", pretrained=False, num_classes=100, pool_size=10, device=device
    )
    strategy.model.to(device)
    strategy.experience = SimpleNamespace(classes_in_this_experience=list(range(100)))
    labels = torch.arange(batch, device=device)
    strategy.mbatch = [torch.randn(batch, 3, 224, 224, device=device), labels, torch.zeros_like(labels)]
    for line in sys.stdin:
        strategy.is_training = line.strip() == "update"
        with torch.set_grad_enabled(strategy.is_training):
            strategy.mb_output = strategy.forward()
        if strategy.is_training:
            strategy.optimizer.zero_grad()
            strategy.criterion().backward()
            strategy.optimizer.step()
        print(strategy.mb_output[0, 0].item(), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
