"""The cores that can be emulated, and the command that runs Python on one."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
WORK = BUILD / "estimate"

ARMV8 = "fp asimd evtstrm crc32 cpuid"
ARMV8_2 = "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp"


@dataclass(frozen=True)
class Core:
    name: str
    qemu_cpu: str
    mca_cpu: str
    """llvm-mca's model of it."""
    gigahertz: float
    architecture: str = "aarch64"

    # What Linux says of an Arm core in /proc/cpuinfo.
    part: int = 0
    variant: int = 0
    features: str = ""

    is_corrected: bool = False
    """Whether in_order.py corrects the model."""
    dispatch_width: int = 0
    """In micro-operations; 0 keeps the model's."""

    @property
    def folder(self) -> Path:
        """Models of one core share its counts."""
        return WORK / self.name.partition("-")[0]

    @property
    def junco_library(self) -> Path:
        return BUILD / ("aarch64" if self.architecture == "aarch64" else "test") / "libtensorflowlite_c.so"

    def python(self, *qemu_options: str) -> list[str]:
        """The command that starts a Python with NumPy and LiteRT."""
        qemu = [f"qemu-{self.architecture}", "-cpu", self.qemu_cpu, *qemu_options]
        if self.architecture != "aarch64":
            return [*qemu, sys.executable]
        system = BUILD / "arm_python"
        variables = f"PYTHONHOME={system}/usr,PYTHONPATH={system}/packages,OPENBLAS_NUM_THREADS=1"
        variables += f",LD_LIBRARY_PATH={BUILD}/arm_root/usr/lib/aarch64-linux-gnu"
        return [*qemu, "-L", str(self._root(system)), "-E", variables, f"{system}/usr/bin/python3.11"]

    def _root(self, system: Path) -> Path:
        """A file system that describes four of these cores, since both engines choose kernels by the core's model."""
        root = self.folder / "root"
        if root.exists():
            return root
        description = (
            f"Features\t: {self.features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
            f"CPU variant\t: {self.variant:#x}\nCPU part\t: {self.part:#x}\nCPU revision\t: 0\n\n"
        )
        files = {"proc/cpuinfo": "".join(f"processor\t: {number}\n{description}" for number in range(4))}
        files |= {f"sys/devices/system/cpu/{name}": "0-3\n" for name in ("possible", "present", "online")}
        for number in range(4):
            topology = f"sys/devices/system/cpu/cpu{number}/topology"
            files |= {f"{topology}/{name}_list": "0-3\n" for name in ("core_siblings", "package_cpus", "cluster_cpus")}
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        for folder in ("lib", "usr"):
            (root / folder).symlink_to(system / folder)
        return root


# LLVM's cortex-a76 is the A57's model, so the Neoverse N1, a server version of the A76, serves. qemu 7.2 has no A55,
# but the A76 has the same instructions.
A76 = Core("a76", "cortex-a76", "neoverse-n1", 2.4, part=0xD0B, variant=4, features=ARMV8_2)
A72 = Core("a72", "cortex-a72", "cortex-a72", 1.8, part=0xD08, features=ARMV8)
A55 = Core("a55", "cortex-a76", "cortex-a55", 1.8, part=0xD05, variant=2, features=ARMV8_2, is_corrected=True)
N2 = Core("n2", "max,sve=off,sme=off", "neoverse-n2", 2.4, part=0xD49, features=f"{ARMV8_2} i8mm bf16")

# The N2 has i8mm. The last two show how much the figures depend on the models' weak points.
CORES = {
    core.name: core
    for core in (
        A76,
        A72,
        A55,
        N2,
        replace(A76, name="a76-wide", dispatch_width=8),
        replace(A55, name="a55-uncorrected", is_corrected=False),
    )
}
