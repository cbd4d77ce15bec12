"""From paths, URLs and archives to files, and from text files to tables."""
