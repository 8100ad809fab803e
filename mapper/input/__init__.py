"""From sample sheets and read files to batches of reads on a device."""
