name: napari-histograph
display_name: Histograph
categories: ["Image Processing", "Visualization", "IO"]
contributions:
  commands:
    - id: napari-histograph.read
      title: Open a slide or a result folder
      python_name: napari_histograph._napari.io.reader:get_reader
    - id: napari-histograph.sample
      title: Draw a synthetic slide
      python_name: napari_histograph._napari.io.reader:sample_data
    - id: napari-histograph.diffpool_sample
      title: Train DiffPool and classify a synthetic slide
      python_name: napari_histograph._napari.io.reader:diffpool_sample
    - id: napari-histograph.hcgcn_sample
      title: Train HC-GCN and classify a synthetic slide
      python_name: napari_histograph._napari.io.reader:hcgcn_sample
    - id: napari-histograph.write_geojson
      title: Save layers as GeoJSON
      python_name: napari_histograph._napari.io.writers:write_geojson
    - id: napari-histograph.write_ome_zarr
      title: Save layers as OME-Zarr labels
      python_name: napari_histograph._napari.io.writers:write_ome_zarr
    - id: napari-histograph.write_report
      title: Save a case report
      python_name: napari_histograph._napari.io.writers:write_report
    - id: napari-histograph.write_csv
      title: Save the patch table
      python_name: napari_histograph._napari.io.writers:write_csv
    - id: napari-histograph.write_hdf5
      title: Save the patch features
      python_name: napari_histograph._napari.io.writers:write_hdf5
    - id: napari-histograph.write_view
      title: Save a picture of the view
      python_name: napari_histograph._napari.io.writers:write_view
    - id: napari-histograph.slide
      title: Find tissue, patches and the graph
      python_name: napari_histograph._napari.widgets.slide.dock:SlideWidget
    - id: napari-histograph.train
      title: Train a classifier
      python_name: napari_histograph._napari.widgets.train.dock:TrainWidget
    - id: napari-histograph.classify
      title: Classify the open slide
      python_name: napari_histograph._napari.widgets.classify.dock:ClassifyWidget
    - id: napari-histograph.review
      title: Review a folder of results
      python_name: napari_histograph._napari.widgets.review.dock:ReviewWidget
  readers:
    - command: napari-histograph.read
      accepts_directories: true
      filename_patterns:
        [
          "*.svs", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.qptiff", "*.zarr",
          "*.ndpi", "*.scn", "*.mrxs", "*.bif", "*.dcm", "*.dicom", "*.kfb",
          "*.png", "*.jpg", "*.jpeg", "*.jfif", "*.bmp", "*.webp",
        ]
  writers:
    - command: napari-histograph.write_geojson
      display_name: regions for QuPath
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".geojson"]
    - command: napari-histograph.write_ome_zarr
      display_name: labels as OME-Zarr
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".zarr"]
    - command: napari-histograph.write_report
      display_name: case report
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".html"]
    - command: napari-histograph.write_csv
      display_name: patch or tile table
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".csv"]
    - command: napari-histograph.write_hdf5
      display_name: patch features
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".h5"]
    - command: napari-histograph.write_view
      display_name: picture of the view
      layer_types: ["image*", "labels*", "points*", "vectors*", "shapes*"]
      filename_extensions: [".png"]
  widgets:
    - command: napari-histograph.slide
      display_name: Slide
    - command: napari-histograph.train
      display_name: Train
    - command: napari-histograph.classify
      display_name: Classify
    - command: napari-histograph.review
      display_name: Review
  sample_data:
    - command: napari-histograph.sample
      key: synthetic-slide
      display_name: Synthetic H&E-like slide (not real tissue)
    - command: napari-histograph.diffpool_sample
      key: synthetic-diffpool
      display_name: Synthetic slide, classified by DiffPool
    - command: napari-histograph.hcgcn_sample
      key: synthetic-hcgcn
      display_name: Synthetic slide, classified by HC-GCN
