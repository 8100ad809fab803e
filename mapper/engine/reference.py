"""An index's files, and the reference that the records name. For bisulfite reads, the two differ."""

from collections.abc import Set
from functools import cached_property
from pathlib import Path

from index.alt import read_alt_names
from index.bisulfite import SUFFIX, converted_prefix, is_converted, real_layout, real_reference
from index.fasta import Genome
from index.files import Contig, IndexFiles, all_files, file_of, read_index
from index.gaps import Gaps
from index.reference import Reference
from kernelkit.devices.device import Device
from kernelkit.host.errors import InputError
from mapper.formats.cram.reference import fasta_beside
from mapper.formats.sam.contigs import PlacedGenome


class IndexedReference:
    """Nothing is read until it is needed."""

    def __init__(self, prefix: Path, is_bisulfite: bool) -> None:
        self._given, self.is_bisulfite = prefix, is_bisulfite
        self.prefix = converted_prefix(prefix) if is_bisulfite else prefix
        name = str(prefix.absolute())
        self.fasta = fasta_beside(Path(name.removesuffix(SUFFIX) if is_bisulfite else name))

    def paths(self) -> list[Path]:
        """Return the files that no output may overwrite."""
        return [*all_files(self.prefix), self._given, *filter(None, [self.fasta])]

    @cached_property
    def files(self) -> IndexFiles:
        remedy = "build one with 'sphyra index --bisulfite'"
        if not file_of(self.prefix, "bwt").exists():
            if self.is_bisulfite:
                raise InputError(f"there is no index for bisulfite reads at {self.prefix}; {remedy}")
            if converted_prefix(self.prefix) != self.prefix:
                raise InputError(
                    f"{self.prefix} has only an index for bisulfite reads; "
                    "use 'sphyra map --bisulfite', or build the other with 'sphyra index'"
                )
        files = read_index(self.prefix)
        if self.is_bisulfite and not is_converted(files):
            raise InputError(f"the index {self.prefix} is not for bisulfite reads; {remedy}")
        return files

    @cached_property
    def needs_converted_reads(self) -> bool:
        """Whether the index is converted although the reads will not be, as when bwa-meth is the caller."""
        return not self.is_bisulfite and is_converted(self.files)

    @cached_property
    def _layout(self) -> tuple[list[Contig], Gaps]:
        return real_layout(self.files) if self.is_bisulfite else (self.files.contigs, self.files.gaps)

    @property
    def contigs(self) -> list[Contig]:
        return self._layout[0]

    @cached_property
    def indexed_contigs(self) -> list[Contig]:
        """The index's contigs, under the names that the records give them."""
        own = self.files.contigs
        return [contig._replace(name=contig.name[1:]) for contig in own] if self.is_bisulfite else own

    @cached_property
    def alt_names(self) -> Set[str]:
        return read_alt_names(self.prefix, self.contigs)

    def placed(self, device: Device, indexed: Reference) -> PlacedGenome:
        """Return the reference on the device, given the index's bases there."""
        bases = real_reference(device, indexed, self.contigs) if self.is_bisulfite else indexed
        device.synchronize()
        return PlacedGenome(*self._layout, bases)

    def on_host(self, device: Device, placed: PlacedGenome) -> Genome:
        packed = device.download(placed.reference.packed) if self.is_bisulfite else self.files.packed
        return Genome(*self._layout, packed)
