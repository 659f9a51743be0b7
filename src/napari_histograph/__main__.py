from napari_histograph.cli.main import main

main()
