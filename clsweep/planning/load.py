"""Work, by kind. A convolution's FLOP takes longer than a frozen ViT's, and a small batch is mostly overhead."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Load:
    #: FLOPs: of a ViT with frozen weights, of one that trains, of a learner's own network, and in float64.
    frozen: float = 0.0
    trained: float = 0.0
    convolutions: float = 0.0
    float64: float = 0.0
    #: Weights that an optimiser goes over, and pixels that are prepared.
    weights: float = 0.0
    pixels: float = 0.0
    #: What more threads do not speed up: calls of a block or of a layer, updates, and images through AutoAugment.
    blocks: float = 0.0
    layers: float = 0.0
    updates: float = 0.0
    autoaugmented: float = 0.0

    def __add__(self, other: "Load") -> "Load":
        return Load(*(mine + theirs for mine, theirs in zip(self.amounts, other.amounts, strict=True)))

    def __mul__(self, factor: float) -> "Load":
        return Load(*(factor * each for each in self.amounts))

    @property
    def amounts(self) -> tuple[float, ...]:
        return tuple(vars(self).values())

    @property
    def flops(self) -> float:
        return self.frozen + self.trained + self.convolutions + self.float64

    def seconds(self, prices: "Load") -> float:
        """`prices` has the seconds that one of each takes."""
        return sum(amount * price for amount, price in zip(self.amounts, prices.amounts, strict=True))

    def scaled(self, threaded: float, serial: float) -> "Load":
        """The kinds that threads share by one factor, and the rest by the other."""
        return Load(*(threaded * each for each in self.amounts[:-4]), *(serial * each for each in self.amounts[-4:]))
