"""The public verbs, which the widgets, the command line and the Python API all run."""
