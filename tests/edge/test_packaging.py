"""What a gateway is installed with: the requirements for 32-bit Arm, and the systemd unit."""

import fnmatch
import tomllib

from kit import ROOT
from packaging.requirements import Requirement

# The kernel module that registers each group in /proc/devices. The boards' own UARTs are there from boot.
MODULE_OF_GROUP = {"ttyUSB": "usbserial", "ttyACM": "cdc_acm", "rfcomm": "rfcomm", "ttyAMA": None, "ttyS": None}


def test_the_32_bit_requirements_are_the_gateways_whatever_the_kernel_reports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    declared = [Requirement(line) for line in project["project"]["dependencies"]]
    on_armv7 = [each for each in declared if not each.marker or each.marker.evaluate({"platform_machine": "armv7l"})]
    file = ROOT / "edge/requirements-arm32.txt"
    listed = [Requirement(line) for line in file.read_text().splitlines() if not line.startswith("#")]
    assert {(each.name, each.specifier) for each in listed} == {(each.name, each.specifier) for each in on_armv7}
    assert not any(each.marker for each in listed)
    assert any(fnmatch.fnmatch(file.name, shipped) for shipped in project["tool"]["setuptools"]["package-data"]["*"])


def unit_values(key):
    lines = (ROOT / "edge/ethoedge.service").read_text().splitlines()
    return {word for line in lines if line.startswith(f"{key}=") for word in line.partition("=")[2].split()}


def test_each_allowed_kind_of_adapter_has_its_driver_loaded_before_the_start():
    groups = {word.removeprefix("char-") for word in unit_values("DeviceAllow") if word.startswith("char-")}
    loaders = {f"modprobe@{MODULE_OF_GROUP[group]}.service" for group in groups if MODULE_OF_GROUP[group]}
    assert len(loaders) == 3
    assert loaders <= unit_values("Wants") & unit_values("After")
