"""Questions about a function: its control flow, value ranges and addresses."""
