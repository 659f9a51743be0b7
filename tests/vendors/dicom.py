"""DICOM VL Whole Slide Microscopy: a series with one file for each level."""

from pydicom import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

from .pictures import SECRET, TILE, jpeg, label, padded, pyramid, tiles

LABEL_MPP = 200


def write_dicom(folder, name, pixels, mpp, pad=False, coding=None, **tags):
    """Write downsamples 1, 2 and 4 as name-0.dcm to name-2.dcm, and the label as name-3.dcm.

    The UIDs depend on `name` alone, so series with different names can share a folder.
    `pad` counts each level's padding in its size. `coding` is Pillow's options for the frames.
    """
    instances = []
    for downsample, level in pyramid(pixels).items():
        origin, method = ("ORIGINAL", "NONE") if downsample == 1 else ("DERIVED", "RESAMPLED")
        frames = [padded(tile) for _, _, tile in tiles(level)]
        kind = [origin, "PRIMARY", "VOLUME", method]
        shape = [side + -side % TILE * pad for side in level.shape[:2]]
        instances.append(_image(kind, shape, frames, mpp * downsample, coding))
        instances[-1].update(tags)
    kind = ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]
    instances.append(_image(kind, label().shape, [label()], LABEL_MPP))
    for number, instance in enumerate(instances):
        instance.update(_identity(name, number))
        instance.file_meta = FileMetaDataset()
        instance.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
        instance.save_as(folder / f"{name}-{number}.dcm", enforce_file_format=True)
    return folder / f"{name}-0.dcm"


def _dataset(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def _identity(name, number):
    def uid(role):
        return generate_uid(entropy_srcs=[role, "/", name])

    return _dataset(
        SOPClassUID=VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid(f"instance {number}"),
        StudyInstanceUID=uid("study"),
        SeriesInstanceUID=uid("series"),
        FrameOfReferenceUID=uid("frame of reference"),
        DimensionOrganizationSequence=[_dataset(DimensionOrganizationUID=uid("dimensions"))],
        Modality="SM",
        InstanceNumber=number + 1,
        PatientName=SECRET,
        PatientID=SECRET,
        ContainerIdentifier=SECRET,
        BarcodeValue=SECRET,
        SpecimenDescriptionSequence=[
            _dataset(SpecimenIdentifier=SECRET, SpecimenUID=uid("specimen"))
        ],
    )


def _image(kind, shape, frames, mpp, coding=None):
    height, width = shape[:2]
    millimetres = mpp / 1000
    shows_label = "YES" if "LABEL" in kind else "NO"
    measures = _dataset(PixelSpacing=[f"{millimetres:.10g}"] * 2, SliceThickness="0.001")
    return _dataset(
        ImageType=kind,
        SpecimenLabelInImage=shows_label,
        BurnedInAnnotation=shows_label,
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=1,
        TotalPixelMatrixOriginSequence=[
            _dataset(XOffsetInSlideCoordinateSystem=0, YOffsetInSlideCoordinateSystem=0)
        ],
        ImageOrientationSlide=[0, 1, 0, 1, 0, 0],
        ImagedVolumeWidth=width * millimetres,
        ImagedVolumeHeight=height * millimetres,
        ImagedVolumeDepth=1,
        NumberOfOpticalPaths=1,
        OpticalPathSequence=[_dataset(OpticalPathIdentifier="1")],
        SharedFunctionalGroupsSequence=[_dataset(PixelMeasuresSequence=[measures])],
        NumberOfFrames=len(frames),
        Rows=frames[0].shape[0],
        Columns=frames[0].shape[1],
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="01",
        LossyImageCompressionMethod="ISO_10918_1",
        PixelData=encapsulate(
            [jpeg(frame, **(coding or {"subsampling": "4:2:2"})) for frame in frames]
        ),
    )
