"""Finding the lanes in a folder of FASTQ files that Illumina's converters have named."""

import logging
import re
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from mapper.formats.sam.read_groups import some_of
from mapper.input.lanes import Lane
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile
from mapper.input.sheet import in_ascii, lanes_in
from mapper.input.sheet_rows import Row

log = logging.getLogger("sphyra")

FASTQ_NAME = re.compile(r"(?i)\.f(ast)?q(\.\w+)?$")
ILLUMINA_NAME = re.compile(  # such as NA12878_S1_L001_R1_001.fastq.gz; older ones have the barcode for S1
    r"(?P<sample>.+)_(?P<number>S\d+|[ACGTN-]{6,}|NoIndex)(_L(?P<lane>\d{3}))?_(?P<read>[RI]\d)_(?P<part>\d{3})"
    r"\.f(ast)?q(\.(b?gz|bz2|xz|zst))?",
    re.DOTALL,
)
READ_NAME = re.compile(r"[^:]+:\d+:(?P<flow_cell>[\w-]+):(?P<lane>\d+):\d+:\d+:\d+", re.ASCII)
BARCODE = re.compile(r"\d:[YN]:\d+:([ACGTN]+(?:\+[ACGTN]+)?)")
UNDETERMINED = "Undetermined"  # the reads whose barcode is no sample's
SAMPLED_READS, SAMPLED_BYTES, LONGEST_READ = 1000, 1 << 18, 1 << 16


class Origin(NamedTuple):
    """What the names of a lane's files have in common. It sorts by sample."""

    sample: str
    folder: Path
    number: str
    lane: str  # empty if the converter joined the lanes
    part: str


def files_by_origin(folder: Path) -> dict[Origin, dict[str, Path]]:
    """Return each lane's files by their read, such as R1. Index reads and hidden files are left out."""
    found: dict[Origin, dict[str, Path]] = defaultdict(dict)
    others, undetermined = [], 0
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_symlink() and path.is_dir():
            log.warning("%s is a link to a folder, and is not searched", path)
        if is_hidden or path.is_dir() or not FASTQ_NAME.search(path.name) or path.suffix == ".md5":
            continue
        if not (parts := ILLUMINA_NAME.fullmatch(path.name)):
            others.append(str(path))
        elif parts["sample"] == UNDETERMINED:
            undetermined += 1
        elif parts["read"].startswith("R"):
            origin = Origin(parts["sample"], path.parent, parts["number"], parts["lane"] or "", parts["part"])
            if (twin := found[origin].setdefault(parts["read"], path)) != path:
                raise InputError(f"{twin} and {path} are the same reads; remove one of them")
    if undetermined:
        log.info("leaving out %d files of %s reads", undetermined, UNDETERMINED)
    if others:
        log.warning("leaving out files that are not named as Illumina names them: %s", some_of(others))
    return found


def first_titles(path: Path, host: Cpu) -> list[tuple[str, str]]:
    """Return the names and comments of the file's first reads."""
    file = ReadFile(path, host, LONGEST_READ, InputOptions(SAMPLED_BYTES))
    try:
        titles = (
            (chunk.name(at), chunk.comment(at)) for chunk in file.chunks() for at in range(len(chunk.reads))
        )
        return list(islice(titles, SAMPLED_READS))
    finally:
        file.close()


def read_group_cells(origin: Origin, path: Path, host: Cpu) -> dict[str, str]:
    """Return the ID, as flow cell, lane and sample, and the PU, as flow cell, lane and barcode."""
    titles, lane = first_titles(path, host), origin.lane.lstrip("0")
    label = in_ascii(origin.sample)
    if not titles or not (name := READ_NAME.match(titles[0][0])):
        log.warning(
            "%s has %s, so it gets no PU", path, "no flow cell in its names" if titles else "no reads"
        )
        return {"ID": f"{label}.{lane or 1}"}
    unit = f"{name['flow_cell']}.{name['lane']}" if lane else name["flow_cell"]
    barcodes = Counter(found[1] for _, comment in titles if (found := BARCODE.match(comment)))
    return {"ID": f"{unit}.{label}", "PU": f"{unit}.{barcodes.most_common(1)[0][0] if barcodes else label}"}


def check_reads(files: dict[Origin, dict[str, Path]]) -> None:
    """Refuse a lane whose files are not R1, or R1 and R2. Warn of what is likely to be a slip."""
    has_pairs, firsts = any("R2" in reads for reads in files.values()), dict[str, Origin]()
    for origin, reads in files.items():
        path = reads[max(reads)]
        if "R1" not in reads:
            raise InputError(f"{path} has no R1 file beside it")
        if reads.keys() - {"R1", "R2"}:
            raise InputError(
                f"{path} is a third read, so R2 may hold a UMI or a barcode; write the sheet by hand"
            )
        if has_pairs and "R2" not in reads:
            log.warning("%s has no R2 file beside it, although other lanes have one", path)
        first = firsts.setdefault(origin.sample, origin)
        if (first.folder, first.number) != (origin.folder, origin.number):
            log.warning("%s and %s count as one sample", files[first]["R1"], reads["R1"])
            firsts[origin.sample] = origin
        elif bool(first.lane) != bool(origin.lane):
            raise InputError(
                f"{files[first]['R1']} joins the lanes of {reads['R1']}; remove one or the other"
            )


def lanes_in_folder(folder: Path) -> list[Lane]:
    """Return a lane for each R1 file in the folder or below it. The paths are absolute."""
    files = dict(sorted(files_by_origin(folder.absolute()).items()))
    if not files:
        raise InputError(f"{folder} has no FASTQ files with names such as SAMPLE_S1_L001_R1_001.fastq.gz")
    check_reads(files)
    rows, uses = [], Counter[str]()
    with Cpu(1) as host:
        for origin, reads in files.items():
            cells = read_group_cells(origin, reads["R1"], host)
            uses[name := cells["ID"]] += 1
            cells["ID"] += f".{uses[name]}" * (uses[name] > 1)
            paths = {read.lower(): str(path) for read, path in reads.items()}
            rows.append(Row(reads["R1"].name, {**cells, "SM": origin.sample, "PL": "ILLUMINA", **paths}))
    return lanes_in(folder, folder, rows)
