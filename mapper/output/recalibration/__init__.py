"""Base quality score recalibration, as GATK's BaseRecalibrator and ApplyBQSR do it."""
