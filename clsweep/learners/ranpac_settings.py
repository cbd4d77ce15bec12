from typing import Literal

from clsweep.learners.closed_form_keys import ClosedFormSettings
from clsweep.settings import setting


class RanPACSettings(ClosedFormSettings):
    """RanPAC's head (McDonnell et al., 2023), without first-session adaptation."""

    projection_size: int = setting(10_000, "M, the random features; a Gram matrix takes 8M² bytes", ge=1, le=100_000)
    lambda_: float | Literal["auto"] = setting(
        "auto", "λ, the ridge penalty; auto picks a power of ten on a fifth of the data", gt=0
    )
