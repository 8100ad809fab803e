"""The index for bisulfite reads is bwa-meth's, and still holds the real reference."""

import random

import pytest
from oracles.plain_bisulfite import bwa_meth_index
from support.samples import fasta, random_bases

import index
from index.fasta import read_genome
from index.files import SUFFIXES
from index.reference import place_reference
from index.text import ReferenceLetters
from mapper.engine.reference import IndexedReference


def odd_genome(seed):
    """Contigs of any length, whose gaps change case and letter, and lie at their ends."""
    rng = random.Random(seed)

    def piece():
        size = rng.choice([1, 2, 27, 28, 29, 300])
        return rng.choice(
            [random_bases(rng, size)] * 3 + [random_bases(rng, size).lower(), *(own * size for own in "NnRy")]
        )

    titles = [
        f"{rng.choice(['f', 'r', 'chr'])}{number}{rng.choice(['', ' a note', chr(9) + 'two notes  '])}"
        for number in range(40)
    ]
    return {
        title: "".join(piece() for _ in range(rng.choice([1, 1, 2, 9]))) for title in titles[: 1 + 13 * seed]
    }


@pytest.mark.bwa
@pytest.mark.parametrize("seed", range(4))
def test_the_five_files_are_those_of_bwa_meth(tmp_path, device_name, seed):
    (reference := tmp_path / "ref.fa").write_bytes(fasta(genome := odd_genome(seed)))
    theirs = bwa_meth_index(genome, tmp_path / "theirs.fa")
    ours = index.build(reference, device=device_name, bisulfite=True)
    assert ours.name == "ref.fa.bwameth.c2t"
    for suffix in SUFFIXES:
        assert (
            ours.with_name(f"{ours.name}.{suffix}").read_bytes()
            == theirs.with_name(f"{theirs.name}.{suffix}").read_bytes()
        )


@pytest.mark.parametrize("seed", range(4))
def test_the_real_reference_comes_back(tmp_path, device, device_name, seed):
    (reference := tmp_path / "ref.fa").write_bytes(fasta(genome := odd_genome(seed)))
    index.build(reference, device=device_name, bisulfite=True)
    indexed = IndexedReference(reference, is_bisulfite=True)
    placed = indexed.placed(device, place_reference(device, indexed.files.contigs, indexed.files.packed))
    real = indexed.on_host(device, placed)
    assert ReferenceLetters(real).between(0, real.length).decode() == "".join(genome.values()).upper()
    assert [own[:1] + own[2:4] for own in real.contigs] == [
        own[:1] + own[2:4] for own in read_genome(reference).contigs
    ]
    assert indexed.fasta == reference == IndexedReference(indexed.prefix, is_bisulfite=True).fasta
