"""Cards and drivers unlike the one at hand, imitated by changing what the driver says of itself."""

import threading

import numpy as np
import pytest
from support.probes import number_items
from support.running import mapped

import mapper
from kernelkit.devices.choice import open_gpu
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import OutOfDeviceMemoryError
from kernelkit.language import i64, u8

pytestmark = pytest.mark.gpu
GB = 10**9


@pytest.fixture
def driver():
    return pytest.importorskip("cuda.bindings.driver")


@pytest.fixture
def pretend(driver, monkeypatch):
    """Make a function of the driver succeed with other values."""

    def answer(name, *values, when=lambda *_: True):
        real, success = getattr(driver, name), driver.CUresult.CUDA_SUCCESS
        monkeypatch.setattr(driver, name, lambda *given: (success, *values) if when(*given) else real(*given))

    return answer


def asks_for(name):
    return lambda attribute, _card: attribute.name == f"CU_DEVICE_ATTRIBUTE_{name}"


def numbered(gpu, items):
    numbers = gpu.zeros(i64, items)
    gpu.launch(number_items, items, numbers)
    return gpu.download(numbers)


@pytest.mark.parametrize("lacking", ["pools", "bounded pools", "nothing"])
def test_the_bound_holds_and_the_records_are_the_same_without_pools(
    sample, driver, pretend, monkeypatch, lacking
):
    if lacking == "pools":
        pretend("cuDeviceGetAttribute", 0, when=asks_for("MEMORY_POOLS_SUPPORTED"))
    if lacking == "bounded pools":
        pretend("cuDriverGetVersion", 12010)
        monkeypatch.setattr(driver, "CUDA_VERSION", 12090)
    if lacking != "nothing":
        monkeypatch.setattr(driver, "cuMemPoolCreate", lambda _: (driver.CUresult.CUDA_ERROR_NOT_SUPPORTED,))
    with open_gpu(0, 2 * GB) as gpu:
        assert hasattr(gpu.allocator, "_pool") == (lacking == "nothing")
        free, held = gpu.free_bytes(), gpu.empty(u8, GB // 2)
        assert gpu.free_bytes() <= free - held.nbytes < GB // 2
        with pytest.raises(OutOfDeviceMemoryError):
            gpu.empty(u8, GB // 2)
        del held
        assert gpu.free_bytes() == free
    assert mapped(sample.prefix, sample.reads, "gpu", gpu_bytes=2 * GB) == mapped(sample.prefix, sample.reads)


@pytest.mark.parametrize(("is_integrated", "capacity"), [(0, GB), (1, 3 * GB)])
def test_the_page_cache_is_free_for_a_gpu_that_shares_the_hosts_memory(
    pretend, monkeypatch, is_integrated, capacity
):
    pretend("cuDeviceGetAttribute", is_integrated, when=asks_for("INTEGRATED"))
    pretend("cuMemGetInfo", GB, 100 * GB)
    monkeypatch.setattr("kernelkit.devices.gpu.available_memory", lambda: 3 * GB)
    with open_gpu() as gpu:
        assert gpu.capacity_bytes() == capacity


def test_one_thread_may_use_two_cards_in_turn(driver, pretend):
    """A second context on the same card stands for the second card."""
    with open_gpu() as first:
        parameters = [None] * (driver.CUDA_VERSION >= 13000)
        _, context = driver.cuCtxCreate(*parameters, 0, driver.cuDeviceGet(0)[1])
        pretend("cuDevicePrimaryCtxRetain", context)
        with open_gpu() as second:
            seen = []
            for gpu in first, second, first, second:
                assert np.array_equal(numbered(gpu, 1000), np.arange(1000))
                seen.append(int(driver.cuCtxGetCurrent()[1]))
            assert seen[0] == seen[2] != seen[1] == seen[3] == int(context)
            dropped = first.empty(u8, 8)
            second.synchronize()
            del dropped
            assert int(driver.cuCtxGetCurrent()[1]) == int(context)
        driver.cuCtxDestroy(context)


def test_many_calls_of_a_mapper_share_a_few_streams(sample, driver, monkeypatch):
    created, real = [], driver.cuStreamCreateWithPriority
    monkeypatch.setattr(
        driver, "cuStreamCreateWithPriority", lambda *given: created.append(given) or real(*given)
    )
    with mapper.Mapper(sample.prefix, "gpu") as opened:
        for _, one, two in sample.pairs[:100]:
            assert list(opened.map(one, two))
    assert len(created) < 20


def test_copies_are_whole_before_and_after_a_buffer_is_pinned():
    with open_gpu() as gpu:
        for turn in range(4):
            values = recycled(5 << 20, np.int64)
            values[:] = np.arange(len(values)) + turn
            array = gpu.upload(values[3:], values[:3])
            expected, values[:] = np.roll(values, -3), 0
            assert np.array_equal(gpu.download(array), expected)
        assert gpu._pinned.holds(values)


def test_an_array_may_outlive_its_device_on_any_thread():
    with open_gpu() as gpu:
        arrays = [gpu.empty(u8, 1 << 20)]
    thread = threading.Thread(target=arrays.clear)
    thread.start()
    thread.join()
    with open_gpu() as gpu:
        assert numbered(gpu, 3).tolist() == [0, 1, 2]


def test_closing_gives_the_memory_back_and_the_pool_to_the_next_opening(driver, monkeypatch):
    created, real = [], driver.cuMemPoolCreate
    monkeypatch.setattr(driver, "cuMemPoolCreate", lambda given: created.append(given) or real(given))
    monkeypatch.setattr(driver, "cuMemPoolDestroy", lambda _: pytest.fail("this call can crash the process"))
    for _ in range(3):
        with open_gpu(0, 2 * GB + 1) as gpu:  # no other test has this bound
            assert numbered(gpu, 3).tolist() == [0, 1, 2]
            held = gpu.empty(u8, GB // 2)
            with pytest.raises(OutOfDeviceMemoryError):
                gpu.empty(u8, GB // 2)
            del held
            assert gpu.allocator.taken_bytes() >= GB // 2
        assert gpu.allocator.taken_bytes() == 0
    assert len(created) == 1


def test_an_array_of_a_closed_device_takes_none_of_the_next_ones_bound_and_goes_back_at_once():
    with open_gpu(0, 2 * GB) as first:
        held = first.empty(u8, GB // 2)
    with open_gpu(0, 2 * GB) as second:
        assert second.allocator.taken_bytes() == 0
        assert second.empty(u8, GB // 2).address != held.address
    assert first.allocator.taken_bytes() >= GB // 2
    del held
    assert first.allocator.taken_bytes() == 0
