"""Files that name places on the reference: targets, and known sites of variation."""
