"""Random well-defined programs, and batches that check the targets on them."""
