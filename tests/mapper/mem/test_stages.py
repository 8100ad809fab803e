import math
import random

import numpy as np
import pytest
from support import probes
from support.running import mapped
from support.samples import Sample, make_genome, make_pairs, mutate, random_bases, reverse_complement

from index.fasta import read_genome
from index.files import read_index
from index.loading import load_index
from kernelkit.devices.cpu import Cpu
from kernelkit.language import f64, i64
from mapper.input.batch import upload_reads
from mapper.input.read_file import ReadFile
from mapper.mem.context import Context
from mapper.mem.insert_sizes import FR, LARGEST_INSERT, estimate
from mapper.mem.options import Options
from mapper.mem.seeding import find_matches


def plain_matches(read, text, options):
    """The three rounds, straight from their definitions."""

    def occurrences(start, end):
        count, at = 0, text.find(read[start:end])
        while at >= 0:
            count, at = count + 1, text.find(read[start:end], at + 1)
        return count

    def maximal(least):
        end = reached = 0
        for start in range(len(read)):
            end = max(end, start)
            while end < len(read) and occurrences(start, end + 1) >= least:
                end += 1
            if end > reached and end - start >= options.min_seed_length:
                yield start, end
            reached = end

    found = list(maximal(1))
    for start, end in found.copy():
        count = occurrences(start, end)
        if end - start >= int(options.min_seed_length * 1.5 + 0.499) and count <= options.reseed_occurrences:
            found += [span for span in maximal(count + 1) if span[0] <= (start + end) // 2 < span[1]]
    start = 0
    for end in range(1, len(read) + 1):
        if read[end - 1] not in "ACGT":
            start = end
        elif end - start > options.min_seed_length and occurrences(start, end) < options.forward_occurrences:
            found += [(start, end)] * bool(occurrences(start, end))
            start = end
    return [(*span, occurrences(*span)) for span in sorted(found)]


@pytest.mark.parametrize(("shortest", "sample_bytes"), [(19, 0), (19, 10**6), (5, 10**6)])
def test_seeding_finds_the_matches_of_the_definitions(tmp_path, device, shortest, sample_bytes):
    genome = make_genome(4, 4000, unique_share=0.2)
    sample = Sample.write(tmp_path, genome, make_pairs(genome, 5, 60))
    forward = "".join("ACGT"[code] for code in read_genome(sample.prefix).codes)
    options = Options(min_seed_length=shortest)
    index = load_index(device, sample.prefix, read_index(sample.prefix), sample_bytes=sample_bytes)
    reads = upload_reads(device, [(run,) for run in ReadFile(sample.reads[0], Cpu(1), 1000).chunks()])
    matches = find_matches(Context(device, index.fm, index.reference, device.constant(options)), reads)
    items, starts = device.download(matches.items), device.download(matches.starts)
    for number, (_, read, _) in enumerate(sample.pairs):
        found = items[starts[number] : starts[number + 1]][["start", "end", "occurrences"]].tolist()
        assert found == plain_matches(read, forward + reverse_complement(forward), options)


def test_log_is_within_a_few_units_in_the_last_place(device):
    numbers = np.concatenate([np.arange(1, 20_000), np.random.default_rng(1).integers(1, 2**40, 1000)])
    results = device.empty(f64, len(numbers))
    device.launch(probes.run_log, len(numbers), device.upload(numbers), results)
    np.testing.assert_array_max_ulp(device.download(results), np.array([math.log(n) for n in numbers]), 3)


def test_ratios_are_rounded_as_printf_rounds_them(device):
    width = 400
    results = device.empty(i64, width * width)
    device.launch(probes.run_thousandths, len(results), width, results)
    expected = [
        int(f"{(at % width + 1) / (at // width + 1):.3f}".replace(".", "")) for at in range(len(results))
    ]
    assert device.download(results).tolist() == expected


def test_an_orientation_needs_ten_pairs_and_a_twentieth_of_the_commonest():
    tally = np.zeros((4, LARGEST_INSERT + 1), np.int64)
    tally[0, 100], tally[FR, 300:400], tally[2, 500], tally[3, 700] = 9, 4, 19, 20
    fits = estimate(tally, Options())
    assert [fit is not None for fit in fits] == [False, True, False, True]
    assert fits[FR] == (349.5, pytest.approx(math.sqrt((100**2 - 1) / 12)), 175, 525)


@pytest.fixture(scope="module")
def known(tmp_path_factory, device_name):
    """Records by name and flag, for reads whose one right alignment is known without bwa."""
    rng = random.Random(7)
    one, two, unit = random_bases(rng, 9000), random_bases(rng, 4000), random_bases(rng, 100)
    one = one[:5048] + "CAAAAAAAAG" + one[5058:]
    unlike = str.maketrans("ACGT", "CGTA")

    def changed(bases, places):
        return "".join(base.translate(unlike) if at in places else base for at, base in enumerate(bases))

    def mate(start):
        return reverse_complement(one[start + 250 : start + 350])

    pairs = [
        (f"p{at}", one[at : at + 100], mutate(rng, mate(at + at % 41), 0.01)) for at in range(0, 8000, 100)
    ]
    pairs += [
        ("mismatch", changed(one[1000:1100], {40}), mate(1000)),
        ("deletion", one[5000:5052] + one[5053:5101], mate(5000)),
        ("clipped", changed(one[2000:2100], {98, 99}), mate(2000)),
        ("noisy", one[3000:3100], changed(mate(3000), range(11, 90, 11))),
        ("lone", one[6000:6100], random_bases(rng, 100)),
        ("split", one[7000:7060] + two[1000:1040], mate(7000)),
        ("tie", unit, random_bases(rng, 100)),
    ]
    sample = Sample.write(
        tmp_path_factory.mktemp("known"), {"one": one, "two": two + unit + two[:50] + unit}, pairs
    )
    records = {
        (record[0], int(record[1])): record for record in mapped(sample.prefix, sample.reads, device_name)
    }
    return one, records


def test_edits_show_in_cigar_and_tags(known):
    one, records = known
    assert records["mismatch", 99][2:9] == ["one", "1001", "60", "100M", "=", "1251", "350"]
    assert records["mismatch", 99][11:] == [
        "NM:i:1",
        f"MD:Z:40{one[1040]}59",
        "MC:Z:100M",
        "MQ:i:60",
        "AS:i:95",
        "XS:i:0",
    ]
    assert records["mismatch", 147][7:10] == ["1001", "-350", one[1250:1350]]
    assert records["deletion", 99][5] == "49M1D51M"
    assert records["deletion", 99][11:13] == ["NM:i:1", "MD:Z:49^A51"]
    assert records["clipped", 99][5] == "98M2S"


def test_a_mate_too_noisy_to_seed_is_rescued(known):
    assert [known[1]["noisy", 147][column] for column in (3, 5, 11)] == ["3251", "100M", "NM:i:8"]


def test_an_unmapped_mate_takes_its_partners_place(known):
    assert known[1]["lone", 133][2:9] == ["one", "6001", "0", "*", "=", "6001", "0"]
    assert "MC:Z:100M" in known[1]["lone", 133]
    assert not any(tag.startswith("MC") for tag in known[1]["lone", 73][11:])


def test_the_shorter_part_of_a_split_read_is_supplementary(known):
    primary, supplementary = known[1]["split", 99], known[1]["split", 2147]
    assert primary[2:4] == ["one", "7001"]
    assert supplementary[2] == "two"
    assert supplementary[5].endswith(f"H{len(supplementary[9])}M")
    assert supplementary[-1] == f"SA:Z:one,7001,+,{primary[5]},60,0;"


def test_an_equally_good_place_is_listed_in_xa(known):
    tie = known[1]["tie", 73]
    (other,) = {"4001", "4151"} - {tie[3]}
    assert (tie[4], tie[-1]) == ("0", f"XA:Z:two,+{other},100M,0;")
