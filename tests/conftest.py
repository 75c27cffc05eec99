import os
import tempfile

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests themselves run side by side
_cache = tempfile.TemporaryDirectory()
os.environ["DELTALAB_CACHE"] = _cache.name


def pytest_addoption(parser):
    parser.addoption("--corpus", help="a folder of .tflite files, in subfolders, to check too")
    parser.addoption("--everything", action="store_true", help="all of the corpus, at all strides")
    parser.addoption("--seeds", type=int, default=40, help="how many random models to try")
