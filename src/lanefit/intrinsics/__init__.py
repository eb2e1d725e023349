"""What is known of operations: their traits, and the portable ones that lanefit adds."""
