import importlib.util
import os
import signal
import tempfile

import pytest

pytest_plugins = ["shortcuts"]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests themselves run side by side
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to Ctrl-C
if "PYTEST_XDIST_WORKER" not in os.environ:  # one fresh cache, which the workers share
    _cache = tempfile.TemporaryDirectory()
    os.environ["DELTALAB_CACHE"] = _cache.name


def pytest_addoption(parser):
    parser.addoption("--corpus", help="a folder of .tflite files, in subfolders, to check too")
    parser.addoption("--everything", action="store_true", help="all of the corpus, at all strides")
    parser.addoption("--seeds", type=int, default=40, help="how many random models to try")


def pytest_configure(config):
    if importlib.util.find_spec("tflite_micro") is None and config.option.nbval:
        config.option.nbval, config.option.nbval_lax = False, True  # the saved outputs name it


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))  # its cells share a kernel
            item.parent.skip_compare += ("stderr",)  # progress bars
