"""Finding a UMI at the end of a read's name, where Illumina's converters, fastp and UMI-tools put it.

It follows a colon or an underscore. The parts of a duplex UMI are joined by +, - or _, and BCL Convert puts
an r before a part that it has reverse-complemented.
"""

from kernelkit.language import Array, function, inline, u8

COLON, UNDERSCORE, PLUS, MINUS, REVERSED = b":_+-r"
A, C, G, T, N = b"ACGTN"
FROM_NAME = "name"  # the value of --umi that is no tag


@inline
def is_base(byte: int) -> bool:
    return byte in (A, C, G, T, N)


@function
def umi_start(name: Array[u8], length: int) -> int:
    """Return where the UMI starts in the name, or `length` if it has none."""
    start = length
    if length and is_base(name[length - 1]):
        for at in range(length - 1, 0, -1):
            if name[at] in (COLON, UNDERSCORE):
                start = at + 1
            if not is_base(name[at]) and name[at] not in (UNDERSCORE, PLUS, MINUS, REVERSED):
                break
    return start


@inline
def umi_letter(byte: int) -> int:
    """Return a letter of the name's UMI as RX has it, or 0 for one that RX leaves out."""
    return byte if is_base(byte) else 0 if byte == REVERSED else MINUS
