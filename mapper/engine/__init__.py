"""What a mapping algorithm must offer, and the scheduler that runs one within a memory budget."""
