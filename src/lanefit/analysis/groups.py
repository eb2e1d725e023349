"""Connected groups of values."""

from collections.abc import Iterable
from typing import TypeVar

from lanefit.ir.values import Value

Member = TypeVar("Member", bound=Value)


class Partition:
    """Union-find. A value that was never joined is a group of its own."""

    def __init__(self) -> None:
        self._above: dict[Value, Value] = {}

    def leader(self, value: Value) -> Value:
        above = self._above
        while (parent := above.get(value)) is not None:
            if (grandparent := above.get(parent)) is None:
                return parent
            above[value] = grandparent
            value = grandparent
        return value

    def join(self, one: Value, other: Value) -> None:
        if (one := self.leader(one)) is not (other := self.leader(other)):
            self._above[one] = other

    def groups(self, values: Iterable[Member]) -> dict[Value, list[Member]]:
        """These values by leader, in the order given."""
        groups: dict[Value, list[Member]] = {}
        for value in values:
            groups.setdefault(self.leader(value), []).append(value)
        return groups
