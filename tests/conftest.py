import logging
import shutil

import pytest
from support.samples import Sample, make_genome, make_pairs

from kernelkit.devices.choice import open_device, open_gpu
from kernelkit.host.errors import DeviceError

PROGRAMS = {name: name for name in ("bwa", "fastp", "mosdepth", "multiqc", "snakemake")} | {
    "picard": "PicardCommandLine"
}


def gpu_problem():
    try:
        with open_gpu():
            return None
    except DeviceError as error:
        return str(error)


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, default=40, help="how many random cases to compare with bwa")


def pytest_generate_tests(metafunc):
    if "draw" in metafunc.fixturenames:
        metafunc.parametrize("draw", range(metafunc.config.getoption("draws")))


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of a test's name. Gzip's hold the time, and all workers must collect the same names."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    missing = {
        marker: f"{name} is not on PATH" for marker, name in PROGRAMS.items() if not shutil.which(name)
    }
    missing["gpu"] = gpu_problem()
    for item in items:
        for marker, reason in missing.items():
            if reason and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device_name(request):
    return request.param


@pytest.fixture(scope="session")
def device(device_name):
    with open_device(device_name, 2) as opened:
        yield opened


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """An indexed genome with every kind of repeat, and 1,500 pairs with every kind of flaw."""
    genome = make_genome(seed=1, length=60_000)
    return Sample.write(tmp_path_factory.mktemp("sample"), genome, make_pairs(genome, seed=2, count=1500))


@pytest.fixture
def warned(monkeypatch):
    """The warnings that Sphyra logs in this process."""
    messages = []
    monkeypatch.setattr(
        logging.getLogger("sphyra"), "warning", lambda text, *values: messages.append(text % values)
    )
    return messages
