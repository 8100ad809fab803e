"""What every package needs from the operating system: errors, files, signals, threads and limits."""
