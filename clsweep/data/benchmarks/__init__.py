"""The field's data sets, each with its settings and its reader. The settings must import quickly."""
