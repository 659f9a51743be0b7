"""The reader, writers, widgets and layers: the only code that knows napari and Qt."""
