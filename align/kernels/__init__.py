"""The alignment recurrences and their schedules, which the mapper and the library share."""
