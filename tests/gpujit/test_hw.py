import pytest

from gpujit.hw import DEVICES, GPUS, find_gpu, gpu_of_device_name, gpus_of_exec_config


@pytest.mark.parametrize("gpu", DEVICES.values(), ids=DEVICES)
def test_every_name_of_a_device_finds_it_again(gpu):
    assert {find_gpu(name) for name in (gpu.name, gpu.name.upper(), *gpu.aliases)} == {gpu}
    assert gpu_of_device_name(gpu.device_name) is gpu
    assert gpu in gpus_of_exec_config(gpu.arch.label, gpu.stepping, gpu.eus)


def test_a_product_is_its_generation_unless_it_differs():
    names = ["bmg", "MTL", "Lunar Lake", "arl-h"]
    assert [find_gpu(name).name for name in names] == ["xe2", "xelpg", "lnl", "arl"]
    assert len(GPUS) == 7


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match=r"unknown GPU 'gen9': choose from xelp, xehpg, .* lnl"):
        find_gpu("gen9")


@pytest.mark.parametrize(
    ("reported", "name"),
    [
        ("Intel(R) Data Center GPU Max 1100", "max1100"),
        ("Intel(R) Data Center GPU Max 1550", "xehpc"),
        ("Intel(R) Arc(TM) A770 Graphics", "xehpg"),
        ("Intel(R) Arc(TM) B580 Graphics", "xe2"),
        ("Intel(R) Arc(TM) 140V GPU (16GB)", "lnl"),
        ("Intel(R) Iris(R) Xe Graphics", "xelp"),
        ("Intel(R) UHD Graphics 630", None),
        ("stub device", None),
    ],
)
def test_names_that_drivers_report(reported, name):
    assert gpu_of_device_name(reported) is DEVICES.get(name)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (("XeHPG", 4, 128), ["xelpg", "arl"]),
        (("XeHPG", 8, 384), ["xehpg"]),
        (("Xe2", 4, 56), ["lnl"]),
        (("Gen9", 0, 24), []),
    ],
)
def test_devices_that_a_log_may_mean(line, names):
    devices = gpus_of_exec_config(*line)
    assert [gpu.name for gpu in devices] == names
    assert all(gpu.eus == line[2] for gpu in devices)
