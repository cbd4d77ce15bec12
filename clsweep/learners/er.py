"""Experience Replay (Rolnick et al., 2019) on a frozen backbone."""

from clsweep.learners.er_settings import ERSettings
from clsweep.learners.linear_probe import LinearProbe


class ER(LinearProbe):
    """A linear probe that must have a memory. The engine keeps the reservoir, and adds its samples to each batch."""

    settings: ERSettings
