"""The jobs that the widgets, the command line and the Python API all run."""
