"""The stages in order."""

from collections.abc import Callable
from typing import NamedTuple

from mapper.reads.batch import Reads
from mapper.records.encode import Encoded, encode
from mapper.records.source import Labels, Source
from mapper.stages.chain_filter import filter_chains
from mapper.stages.chaining import draft_chains
from mapper.stages.chains import lay_out_chains
from mapper.stages.cigars import find_cigars
from mapper.stages.context import Context
from mapper.stages.extension import extend_seeds
from mapper.stages.hits import Hits
from mapper.stages.insert_sizes import Inserts
from mapper.stages.locating import locate_matches
from mapper.stages.merging import merge
from mapper.stages.pairing import pair_mates
from mapper.stages.ranking import Ordinals, rank
from mapper.stages.rescue import rescue_mates
from mapper.stages.seed_filter import mark_weak_seeds
from mapper.stages.seeding import find_matches
from mapper.stages.selection import select


class Pipeline(NamedTuple):
    context: Context
    labels: Labels
    binary: bool  # whether to encode BAM
    most_seeds: Callable[[], int]  # in one batch

    def find_hits(self, reads: Reads) -> Hits:
        context = self.context
        matches = find_matches(context, reads)
        occurrences = locate_matches(context, matches, self.most_seeds() if reads.size > 2 else None)
        drafts = draft_chains(context, reads, matches, occurrences)
        kept = filter_chains(context, reads, drafts)
        chains, order = lay_out_chains(context, reads, drafts, kept), drafts.order
        del matches, occurrences, drafts, kept  # the largest arrays of a batch
        mark_weak_seeds(context, reads, chains)
        hits = extend_seeds(context, reads, chains)
        return merge(context, reads, order, chains, hits)

    def make_records(self, reads: Reads, hits: Hits, inserts: Inserts, ordinals: Ordinals) -> Encoded:
        context = self.context
        hits = rescue_mates(context, reads, hits, inserts)
        ranked = rank(context, reads, hits, ordinals)
        verdicts = pair_mates(context, reads, ranked, inserts, ordinals)
        alignments = select(context, reads, ranked, verdicts)
        operations = find_cigars(context, reads, hits.items, alignments)
        source = Source(reads, hits.items, verdicts, alignments, operations, context.reference, self.labels)
        return encode(context, source, self.binary)
