"""All that exists only to read what earlier releases stored. The rest of the package knows only the newest format."""
