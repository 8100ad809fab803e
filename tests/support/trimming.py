"""Seeded reads that need trimming, and what fastp and bwa make of them."""

import json
import random
import subprocess

from support.running import bwa_aln_records, bwa_records
from support.samples import mutate, random_bases, reverse_complement

from mapper.input.trimming.adapters import ADAPTERS

TRUSEQ = [adapter.bases for adapter in ADAPTERS[:2]]


def sequenced(rng, molecule, length):
    """A read's bases and qualities, which may run out in G, decay, or be full of N."""
    bases = list(mutate(rng, molecule + "G" * (length + 60), rng.choice([0, 0, 0.01, 0.03, 0.1]))[:length])
    decay, poor = rng.choice([length, length, rng.randrange(length)]), rng.choice([0, 0.05, 0.05, 0.4])
    qualities = [
        rng.choice("#/0/5" if rng.random() < (0.8 if at >= decay else poor) else ">?FI")
        for at in range(len(bases))
    ]
    for at in range(len(bases)):
        if qualities[at] < "0" and rng.random() < 0.1:
            bases[at] = rng.choice("ACGT")
    for at in rng.choices(range(len(bases)), k=rng.choice([0] * 12 + [1, 3, 5, 6, 9])):
        bases[at] = "N"
    kept = rng.randrange(length) if rng.random() < 0.03 else length
    return "".join(bases[: kept + 1]), "".join(qualities[: kept + 1])


def write_untrimmed(folder, genome, seed, count, length, instrument="A00123", adapters=TRUSEQ, umi=0):
    """Write pairs of molecules from dimers up to twice the reads' length and more. Return the two files."""
    rng, text = random.Random(seed), "".join(genome.values()).upper().replace("R", "N")
    paths, lines = [folder / "raw1.fq", folder / "raw2.fq"], ([], [])
    for number in range(count):
        size = rng.choice([rng.randrange(40), rng.randrange(3 * length), rng.randrange(3 * length)])
        start = rng.randrange(len(text) - size)
        insert = random_bases(rng, umi) + text[start : start + size] + random_bases(rng, umi)
        for mate, strand in enumerate((insert, reverse_complement(insert))):
            adapter = adapters[mate][rng.randrange(5) * (not size) :] + random_bases(rng, rng.randrange(30))
            bases, qualities = sequenced(rng, strand + adapter, length)
            lines[mate].append(
                f"@{instrument}:1:FC:1:1101:{number}:7 {mate + 1}:N:0:ACGT\n{bases}\n+\n{qualities}\n"
            )
    for path, own in zip(paths, lines, strict=True):
        path.write_text("".join(own))
    return paths


def fastp_arguments(options, is_paired):
    """fastp's spelling of Sphyra's keywords."""
    arguments = [] if is_paired or options.get("adapter") else ["-A"]
    flags = {
        "adapter": "-a",
        "adapter2": "--adapter_sequence_r2",
        "min_length": "-l",
        "umi_skip": "--umi_skip",
    }
    for name, flag in flags.items():
        arguments += [flag, options[name]] if name in options else []
    for name, flags in ("trim_front", "fF"), ("trim_tail", "tT"):
        for flag, count in zip(flags, options.get(name, ()), strict=False):
            arguments += [f"-{flag}", count]
    if window := options.get("quality_window"):
        arguments += ["--cut_right", "-W", window[0], "-M", window[1]]
    if "umi_length" in options:
        place = {"1": "read1", "2": "read2", "both": "per_read"}[options.get("umi_read", "1")]
        arguments += ["-U", "--umi_loc", place, "--umi_len", options["umi_length"]]
    return arguments + {"on": ["-g"], "off": ["-G"]}.get(options.get("poly_g"), [])


def as_flags(options):
    flags = ["--trim"]
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        flags += [f"--{name.replace('_', '-')}", text][: 1 if value is True else 2]
    return flags


def fastp_files(folder, reads, options):
    """Return fastp's report, and its files in groups: any merged reads, and the others."""
    kept, merged = [folder / f"fastp{mate}.fq" for mate in range(len(reads))], folder / "merged.fq"
    command = ["fastp", "-w", 1, "--dont_eval_duplication", "-j", "fastp.json"]
    command += fastp_arguments(options, len(reads) == 2)
    for flags, path, output in zip(("io", "IO"), reads, kept, strict=False):
        command += [f"-{flags[0]}", path, f"-{flags[1]}", output]
    merges = options.get("merge_mates") and len(reads) == 2
    command += ["-m", "--merged_out", merged] if merges else []
    subprocess.run(list(map(str, command)), capture_output=True, check=True, cwd=folder)
    return json.loads((folder / "fastp.json").read_text()), [[merged], kept] if merges else [kept]


def mem_records(prefix, groups, *options):
    return [record for files in groups for record in bwa_records(*options, prefix, *files)]


def aln_then_pairing(folder, prefix, groups):
    return [record for files in groups for record in bwa_aln_records(folder, [], [], prefix, files)]
