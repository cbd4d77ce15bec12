"""Experience Replay (Rolnick et al., 2019) on a frozen backbone."""

from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.replay.settings import ERSettings


class ER(LinearProbe):
    """A linear probe that must have a memory. The engine keeps the reservoir, and adds its samples to each batch."""

    settings: ERSettings
