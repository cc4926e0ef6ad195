"""Lets a shared library of Debian 12's load on glibc 2.28, if all that is new to it is where it finds POSIX threads.

glibc 2.34 moved those functions from libpthread to libc, unchanged, and gave them a new symbol version.
"""

import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

MOVED = "GLIBC_2.34"
MOVED_FUNCTIONS = ["pthread_once"]


def drop_required_version(library: Path) -> None:
    """patchelf leaves the version in the list of requirements, so its entry becomes a copy of an older one."""
    with library.open("r+b") as file:
        elf = ELFFile(file)
        section = elf.get_section_by_name(".gnu.version_r")
        assert isinstance(section, GNUVerNeedSection)
        start = section["sh_offset"]
        for need, entries in section.iter_versions():
            versions = list(entries)
            offset = start + need["vn_aux"]
            for version in versions:
                if version.name == MOVED:
                    older = next(each for each in versions if each.name != MOVED)
                    file.seek(offset)
                    changed = dict(version.entry, vna_hash=older["vna_hash"], vna_name=older["vna_name"])
                    file.write(elf.structs.Elf_Vernaux.build(type(version.entry)(**changed)))
                offset += version["vna_next"]
            start += need["vn_next"]


def main(library: Path) -> None:
    symbols = subprocess.check_output(["nm", "--dynamic", "--just-symbols", library], text=True).split()
    moved = [symbol.partition("@")[0] for symbol in symbols if symbol.endswith("@" + MOVED)]
    if moved != MOVED_FUNCTIONS:
        sys.exit(f"{library} takes {moved} from {MOVED}, but only {MOVED_FUNCTIONS} was expected")
    drop_required_version(library)
    for name in moved:
        subprocess.check_call(["patchelf", "--clear-symbol-version", name, library])
    subprocess.check_call(["patchelf", "--add-needed", "libpthread.so.0", library])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
