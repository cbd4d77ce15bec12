from clsweep.learners.distillation.exemplar_settings import ResNetSettings
from clsweep.settings import setting


class PODNetSettings(ResNetSettings):
    """Pooled Outputs Distillation (Douillard et al., 2020), on a ResNet."""

    proxies: int = setting(10, "vectors that stand for each class", ge=1, le=1000)
    spatial_weight: float = setting(3.0, "of the distance between maps; that between features has 1", ge=0)
    padded_shortcuts: bool = setting(
        False, "a shortcut widens by zeros and not by a convolution, as in the released resnet32", neutral=False
    )

    needs_new_classes_because = "it trains only the new classes' proxies, and divides by the number of those classes"
