"""The steps of the pipeline. None knows a target by name."""
