"""Each family of targets has a folder: its `record` is data, and its `selector` has its rules."""
