"""The ways in which an interpreted call ends without a result."""


class Fault(Exception):
    pass


class UndefinedBehaviour(Fault):
    """On these inputs the IR promises nothing, or nothing that can be checked."""


class OutOfSteps(Fault):
    """The call ran for longer than it was allowed to."""


class Unsupported(Fault):
    """The call reached something that the interpreter has no meaning for."""
