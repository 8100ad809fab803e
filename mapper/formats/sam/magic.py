"""Telling BGZF, BAM and CRAM by their first bytes, and whether they are complete by their last."""

import re
import zlib
from contextlib import suppress

from kernelkit.host.input_file import InputFile
from mapper.formats.gzip import bgzf

BAM_MAGIC, CRAM_MAGIC = b"BAM\1", re.compile(rb"CRAM[\x01-\x04]")
CRAM_ENDS = {  # the last container, by the version; earlier versions have none
    b"CRAM\2\1": bytes.fromhex("e0454f460000000001000001000606010001000100"),
    b"CRAM\3": bytes.fromhex("e0454f4600000000010005bdd94f0001000606010001000100ee63014b"),
}


def is_bam(head: bytes) -> bool:
    """Return whether a file starts with a BGZF block that holds BAM's magic."""
    with suppress(zlib.error):  # whoever reads it as gzip will say what is wrong
        if bgzf.START.match(head):
            return zlib.decompressobj(bgzf.AS_GZIP).decompress(head, len(BAM_MAGIC)) == BAM_MAGIC
    return False


def is_bam_or_cram(head: bytes) -> bool:
    return is_bam(head) or head.startswith(BAM_MAGIC) or bool(CRAM_MAGIC.match(head))


def lacks_last_block(input_file: InputFile) -> bool:
    """Return whether a BGZF or CRAM file that has been read lacks the mark of its end."""
    if bgzf.START.match(input_file.head):
        return not input_file.tail.endswith(bgzf.END_OF_FILE)
    return any(
        input_file.head.startswith(start) and not input_file.tail.endswith(end)
        for start, end in CRAM_ENDS.items()
    )
