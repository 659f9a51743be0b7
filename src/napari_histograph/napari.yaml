name: napari-histograph
