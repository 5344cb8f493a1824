"""What NVIDIA's assembler makes of a kernel."""

import collections
import importlib.util
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?([A-Z0-9_.]+)(.*);")
_LABEL = re.compile(r"\.L_x_\d+")
_LONGEST_SLOW_PATH = 12
_LONGEST_LIBRARY_LOOP = 60  # as in a sine's reduction of a huge angle


class MachineCode(NamedTuple):
    registers: int
    spilled: int  # bytes
    mix: collections.Counter[str]  # of the instructions in one turn of the longest innermost loop

    @property
    def move(self) -> int:
        return self.mix.total()


def assembled(ptx: Path) -> MachineCode:
    target, binary = re.findall(r"\.target (\w+)", ptx.read_text())[0], ptx.with_suffix(".cubin")
    said = _run("ptxas", "-v", "-O3", "-arch", target, ptx, "-o", binary).stderr
    registers, spilled = (int(re.findall(rf"(\d+) {what}", said)[0]) for what in ("registers", "bytes spill stores"))
    return MachineCode(registers, spilled, _innermost_loop(_run("nvdisasm", "-c", binary).stdout))


def _innermost_loop(listing: str) -> collections.Counter[str]:
    """Count a loop, or a whole kernel whose loops are all short, without the calls that a division or a root makes for
    extreme arguments, which a branch skips.
    """
    names: list[str] = []
    labels, branches = {}, {}
    for line in listing.splitlines():
        if label := _LABEL.match(line):
            labels[label[0]] = len(names)
        elif instruction := _INSTRUCTION.match(line):
            if instruction[1].startswith("BRA") and (label := _LABEL.search(instruction[2])):
                branches[len(names)] = label[0]
            names.append(instruction[1].partition(".")[0])
    jumps = [(place, labels[label]) for place, label in branches.items()]
    loops = [range(target, place + 1) for place, target in jumps if target < place - _LONGEST_LIBRARY_LOOP]
    innermost = [loop for loop in loops if not any(other != loop and other[-1] in loop for other in loops)]
    skips = (range(place + 1, target) for place, target in jumps if target < place + _LONGEST_SLOW_PATH)
    skipped = {place for skip in skips if "CALL" in names[skip.start : skip.stop] for place in skip}
    return collections.Counter(
        names[place] for place in max(innermost, key=len, default=range(len(names))) if place not in skipped
    )


def _run(tool: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    """One of the programs in NVIDIA's wheels, or else on the path."""
    wheels = importlib.util.find_spec("nvidia")
    folders = wheels.submodule_search_locations or () if wheels else ()
    program = next((path for folder in folders for path in Path(folder).glob(f"*/bin/{tool}")), shutil.which(tool))
    return subprocess.run([program or tool, *map(str, arguments)], capture_output=True, text=True, check=True)
