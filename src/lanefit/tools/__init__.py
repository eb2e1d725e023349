"""What the commands do, beyond compiling."""
