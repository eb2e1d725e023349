"""The errors that lanefit shows to its users."""


class LanefitError(Exception):
    """A fault in the input, or in how lanefit was asked to treat it."""


class UsageError(LanefitError):
    """A wrong call, such as an unknown target: the command line exits with 2."""
