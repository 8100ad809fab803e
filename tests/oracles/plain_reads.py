"""A slow, obvious reader of FASTQ and FASTA."""

import io
import re

AS_READ = bytes(b"ACGTT"[b"ACGTU".index(byte)] if byte in b"ACGTU" else ord("N") for byte in range(256))


class RefusedError(Exception):
    pass


def require(condition):
    if not condition:
        raise RefusedError


def ahead(text):
    return text.peek(1)[:1]


def line_of(text):
    require(line := text.readline())
    return line[:-1].rstrip(b"\r ")


def read_record(text, marker, longest):
    require(text.read(1) == marker)
    title = line_of(text)
    require(parts := re.fullmatch(rb"([!-?A-~\x80-\xff][!-~\x80-\xff]*)(?:[ \t](.*))?", title))
    name, bases, qualities = re.sub(rb"(?<=.)/\d$", b"", parts[1]), b"", None
    while ahead(text) not in (b"", b"+" if marker == b"@" else b">"):
        bases += line_of(text)
    if marker == b"@":
        repeated, qualities = line_of(text)[1:], b""
        require(not repeated or (title.startswith(repeated) and len(repeated) >= len(name)))
        while len(qualities) < len(bases):
            qualities += line_of(text)
        require(len(qualities) == len(bases) and re.fullmatch(rb"[!-~]*", qualities))
    require(len(name) <= 254 and len(bases) <= longest and re.fullmatch(rb"[A-Za-z.-]*", bases))
    return name, parts[2] or b"", bases.upper().translate(AS_READ), qualities


def plain_records(data, longest):
    """The names, comments, bases and qualities before the first fault, and whether there is one."""
    data = data.removeprefix(b"\xef\xbb\xbf") + b"\n"
    text, records = io.BufferedReader(io.BytesIO(data)), []
    marker = b">" if data.lstrip().startswith(b">") else b"@"
    try:
        require(not re.match(rb"\s*[@>][^\r\n]*\r+[A-Za-z]", data))
        while start := ahead(text):
            if start in b"\r\n ":
                text.read(1)
            else:
                records.append(read_record(text, marker, longest))
    except RefusedError:
        return records, True
    return records, False
