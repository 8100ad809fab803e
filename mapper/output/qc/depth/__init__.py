"""The depth of the sorted records, by the rules of mosdepth and of Picard's CollectWgsMetrics."""
