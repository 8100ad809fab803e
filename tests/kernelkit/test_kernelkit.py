from functools import partial

import numpy as np
import pytest
from support.probes import inspect_word, list_range

from kernelkit.collectives import SCAN_SPAN, order_by_cost, sizes_to_starts
from kernelkit.devices.choice import open_gpu
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import DeviceError, OutOfDeviceMemoryError
from kernelkit.language import Array, atomic_add, give_way, i32, i64, kernel, peek, u8


@pytest.mark.parametrize(
    "count", [0, 1, 31, 32, 33, SCAN_SPAN - 1, SCAN_SPAN, SCAN_SPAN + 1, SCAN_SPAN**2 + 5]
)
def test_sizes_become_starts(device, count):
    sizes = np.random.default_rng(count).integers(0, 2**33, count + 1)
    values = device.upload(sizes)
    assert sizes_to_starts(device, values) == sizes[:-1].sum()
    assert device.download(values).tolist() == [0, *sizes[:-1].cumsum()]


@pytest.mark.parametrize("largest", [1, 100, 5000, 2**31 - 1])
def test_order_puts_costly_items_first_and_leaves_out_idle_ones(device, largest):
    costs = np.random.default_rng(1).integers(0, largest, 2000, np.int32, endpoint=True)
    costs[::7] = 0
    order = order_by_cost(device, device.upload(costs))
    items = device.download(order.items)
    assert sorted(items) == np.flatnonzero(costs).tolist()
    assert (costs[items[1:]] <= costs[items[:-1]] * (1 + 1 / 64)).all()
    assert costs.max() <= order.cost_bound <= costs.max() * (1 + 1 / 64)


def test_isolated_items_each_lead_a_warp_on_a_gpu(device):
    costs = np.random.default_rng(1).permutation(100).astype(np.int32)
    ordered = costs[device.download(order_by_cost(device, device.upload(costs), isolate=True).items)]
    assert sorted(ordered) == list(range(1, 100))
    assert ordered[:: 32 if device.is_gpu else 1][:3].tolist() == [99, 98, 97]


def test_words_load_from_any_byte(device):
    text = bytes(9) + np.random.default_rng(1).bytes(30)
    words = [text[at : at + 8] for at in range(32)]
    swapped, zeros, seen = device.empty(i64, 32), device.empty(i32, 32), device.zeros(i64, 1)
    device.launch(inspect_word, 32, device.upload(np.frombuffer(text, np.uint8)), swapped, zeros, seen)
    assert device.download(swapped).tobytes() == b"".join(word[::-1] for word in words)
    bits = [f"{int.from_bytes(word, 'little'):064b}" for word in words]
    assert device.download(zeros).tolist() == [64 - len(word.rstrip("0")) for word in bits]
    assert device.item(seen) == 2**32 - 1


@pytest.mark.gpu
def test_a_gpu_takes_no_more_than_it_is_allowed():
    with open_gpu(0, 3 << 30) as gpu:
        held = gpu.empty(u8, 3 << 29)
        assert gpu.free_bytes() <= (2 << 30) - len(held)
        with pytest.raises(OutOfDeviceMemoryError, match="--gpu-memory"):
            gpu.empty(u8, 1 << 30)
    with pytest.raises(DeviceError, match="no gpu:999"):
        open_gpu(999)


@pytest.mark.parametrize(
    "bounds", [(0, 5, 1), (3, 3, 1), (5, 2, 1), (-4, 9, 3), (9, -4, -3), (2, 5, -1), (4, -1, -1)]
)
def test_a_kernel_counts_as_python_does(device, bounds):
    numbers = device.upload(np.full(8, 99))
    device.launch(list_range, 1, *bounds, numbers)
    assert device.download(numbers).tolist() == [*range(*bounds), *[99] * 8][:8]


@kernel
def meet_another_thread(item: int, arrivals: Array[i64], turns: Array[i64]) -> None:
    """The first item ends only once another has begun."""
    atomic_add(arrivals, 0, 1)
    while item == 0 and peek(arrivals, 0) < 2:
        give_way()
    turns[item] += 1


@pytest.mark.parametrize("on_a_worker", [False, True])
def test_idle_workers_share_a_launch_and_run_each_item_once(on_a_worker):
    with Cpu(3) as cpu:
        turns = cpu.zeros(i64, 10_000)
        launch = partial(cpu.launch, meet_another_thread, len(turns), cpu.zeros(i64, 1), turns)
        cpu.submit(launch).result() if on_a_worker else launch()
        assert (cpu.download(turns) == 1).all()
