"""The kernels of BWA-MEM."""

from index.bisulfite import restore_bases
from index.locating import locate_rows
from kernelkit import collectives
from kernelkit.language import kernels_in
from mapper.mem import (
    bisulfite,
    chain_filter,
    chaining,
    chains,
    cigars,
    extension,
    insert_sizes,
    locating,
    merging,
    pairing,
    ranking,
    records,
    rescue,
    seed_choice,
    seed_filter,
    seeding,
    selection,
    window_search,
)

MEM_KERNELS = (
    *kernels_in(seeding, locating, chaining, chain_filter, chains, seed_filter, seed_choice, extension),
    *kernels_in(merging, insert_sizes, rescue, window_search, ranking, pairing, selection),
    *kernels_in(cigars, records, collectives),
    locate_rows,
)
BISULFITE_KERNELS = (*kernels_in(bisulfite), restore_bases)
