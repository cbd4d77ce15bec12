"""All that exists only to read what earlier releases stored. The rest of the package knows only the newest format.

Each module upgrades one kind of file in memory, as it is read. So a read-only store opens, and there is no step to
interrupt. `run` may then add files beside the old ones, and nothing is removed. `tests/released/` holds a store of the
first release (0cc71cb) and one of a4b0bcc.

Unlike the rest of `store`, a migration may import the layer whose files it upgrades.
"""
