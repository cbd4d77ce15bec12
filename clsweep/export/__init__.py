"""One experiment as an archive to publish: its files and its results, and nothing that tells whose they are."""
