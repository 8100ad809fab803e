"""The files of --qc, each in the format of the tool that MultiQC knows it from."""
