"""Gives modelled hosts their GPUs, and builds the stand-in for the CUDA driver."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import sysfs
from sysfs import Host

ROOT = Path(__file__).resolve().parents[3]
HEADER = "target/tools/lib/*/site-packages/nvidia/cuda_runtime/include/cuda.h"
KINDS = "none", "dmabuf", "peermem", "unusable", "blocked"
NVIDIA = 0x10DE


def rails_with_gpus(host: Host) -> list[tuple[int, Host]]:
    rails = [(index, sysfs.rail(host, index)) for index in range(host["count"])]
    if any(rail["gpudirect"] not in KINDS for _, rail in rails):
        sys.exit(f"model-cluster: gpudirect is one of {', '.join(KINDS)}")
    return [(index, rail) for index, rail in rails if rail["gpudirect"] != "none"]


def fetch_header() -> None:
    """NVIDIA's licence keeps it out of the repository."""
    if not any(ROOT.glob(HEADER)):
        subprocess.run([ROOT / "scripts/setup", "cuda"], check=True, stdin=subprocess.DEVNULL)


def build_driver(folder: Path) -> None:
    folder.mkdir()
    flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", f"-I{next(ROOT.glob(HEADER)).parent}"]
    subprocess.run(["cc", *flags, "-o", folder / "libcuda.so.1", ROOT / "tests/lab/cuda/driver.c"], check=True)


def write_host(folder: Path, host: Host, top_gbps: Callable[[Host], float]) -> None:
    """Each GPU hangs under its adapter's bridge."""
    root, lines = folder / "sys", []
    for index, rail in rails_with_gpus(host):
        gpu = root / f"devices/pci0000:00/0000:00:{index + 2:02x}.0/0000:{0x80 + index:02x}:00.0"
        ids = {"vendor": f"{rail['gpu_vendor']:#06x}", "device": "0x2330", "class": "0x030200"}
        sysfs.write(gpu, ids | {"numa_node": rail["numa_node"], "irq": 16, "resource": sysfs.NO_RESOURCES})
        (gpu / "config").write_bytes(bytes(64))
        sysfs.link(root / "bus/pci/devices" / gpu.name, gpu)
        if rail["gpudirect"] == "peermem":
            sysfs.write(root / "module", {"nvidia_peermem/initstate": "live"})
        if rail["gpu_vendor"] == NVIDIA:
            lines.append(f"{gpu.name} {rail['gpudirect']} {8 / top_gbps(rail) / rail['gpu_bandwidth']}\n")
    (folder / "gpus").write_text("".join(lines))
