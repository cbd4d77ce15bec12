from clsweep.learners.closed_form_keys import ClosedFormSettings


class SimpleCILSettings(ClosedFormSettings):
    """SimpleCIL (Zhou et al., 2023): the nearest class mean of frozen features."""
