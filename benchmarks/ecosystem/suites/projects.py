"""The projects, and which of their tests run offline."""

from dataclasses import dataclass, field

# The newest versions that MXNet 1.9.1 and all the projects run with.
REQUIREMENTS = (
    *("numpy==1.23.5", "scipy<1.12", "pandas<2.2", "matplotlib<3.9", "opencv-python-headless<4.10"),
    *("pytest<8", "flaky", "nose", "decorator", "packaging", "psutil", "six", "pyyaml", "h5py"),
    *(
        "pydantic",
        "toolz",
        "yacs",
        "autocfg",
        "portalocker<2",
        "pillow<10",
        "networkx<3.4",
        "graphviz<0.9",
    ),
    *("keras_applications", "keras_preprocessing"),
)


@dataclass(frozen=True)
class Project:
    package: str
    tests: tuple[str, ...]
    """Paths in the project's source, all under one folder."""
    ships_tests: bool = False
    """Whether the published source package has them."""
    needs: tuple[str, ...] = ()
    """Packages that it wants in another version than the other projects do."""
    online: tuple[str, ...] = ()
    """Words, for pytest's -k, that name the tests that would download."""
    options: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)


PROJECTS = {
    "sockeye1": Project(
        "sockeye==1.18.106", ("test/unit", "test/integration"), needs=("sacrebleu==1.3.6",)
    ),
    "sockeye2": Project(
        "sockeye==2.3.24", ("test/unit", "test/integration"), needs=("sacrebleu==1.4.14",)
    ),
    "dgl": Project(
        "dgl==1.1.1",  # the last that imports without PyTorch
        ("tests/python/mxnet", "tests/python/common"),
        online=("test_add_nodepred_split", "_by_property", "test_add_node_property_split", "_s3"),
        options=(
            *(
                f"--ignore=tests/python/common/data/test_{n}.py"
                for n in ("data", "actor", "geom_gcn")
            ),
            "--ignore=tests/python/common/test_ffi.py",  # as DGL's own CI does for MXNet
        ),
        variables={"DGLBACKEND": "mxnet", "DGLTESTDEV": "cpu"},
    ),
    "gluonnlp": Project(
        "gluonnlp==0.10.0",
        ("tests/unittest",),
        online=("fashion_mnist", "test_verb130", "test_hparam_allow_override", "spacy", "moses"),
        options=("-m", "not remote_required and not gpu"),
    ),
    "gluoncv": Project(
        "gluoncv==0.10.5.post0",
        (
            "tests/unittests",
            "tests/model_zoo/test_model_zoo.py::test_imagenet_models_bn_global_stats",
            "tests/model_zoo/test_model_zoo.py::test_set_nms",
        ),
        online=(
            *("test_data_datasets", "test_transforms_presets", "test_voc07_metric_difficult"),
            *("test_segmentation_utils", "test_viz_network"),
        ),
    ),
    "keras": Project(
        "keras-mxnet==2.2.4.3",
        ("tests",),
        online=(
            *("test_datasets", "mxnet_context_test", "test_fine_tune_save_weights"),
            "test_decode_predictions",
        ),
        needs=("pyyaml==5.3.1",),
        options=("-p", "h5py_bytes"),
        variables={"KERAS_BACKEND": "mxnet"},
    ),
    "gluonts": Project(
        "gluonts==0.16.2",
        ("test/mx",),
        ships_tests=True,
        options=(
            "-pno:flaky",  # GluonTS's marks are for another plugin of that name.
            "--ignore=test/mx/model/deepstate/test_using_tsf_dataset.py",
            "--deselect=test/mx/trainer/test_callbacks.py::test_callbacks",
        ),
    ),
}
