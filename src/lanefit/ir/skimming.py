"""What a function's text shows without being parsed. It imports nothing else of lanefit's."""

import re

# A call that no vector can stand for: not of an intrinsic, nor of what may be a math function,
# nor a short comparison or search of bytes. A copy or fill of a size that is not known is one too.
_OPAQUE_CALL = (
    r"  (?:%\S+ = )?(?:invoke |(?:\w*tail )?call "
    r"(?![^@%\n]*@(?:llvm\.|\w+\((?:float|double) |bcmp\([^\n]* [1-8]\)|memchr\([^%\n]*@))"
    r"|(?:tail )?call void @llvm\.mem\w+\.[^\n]* %[^ ,]+, i1 \w+\))"
)
_LANDMARK = rf'\n(?:("[^"]*"|[^ \n:]+):|({_OPAQUE_CALL})|( .*\blabel %.*))'
_DESTINATION = r'label %("[^"]*"|[^ ,\]]+)'


def has_loop(function: str, *, without_calls: bool = False) -> bool:
    """Whether its blocks form a cycle; or those of them that make no call."""
    if " = phi " not in function:  # a loop has a counter or a pointer
        return False
    successors: dict[str, list[str]] = {}
    block, calling = "", set()
    for label, call, jump in re.findall(_LANDMARK, function):
        if label:
            block = label
        elif call:
            calling.add(block)
        else:
            successors.setdefault(block, []).extend(re.findall(_DESTINATION, jump))
    for block in calling if without_calls else ():
        successors.pop(block, None)
    return _has_cycle(successors)


def _has_cycle(successors: dict[str, list[str]]) -> bool:
    """Takes away the blocks that nothing leads to, for as long as there are any."""
    entries = dict.fromkeys(successors, 0)
    for each in (each for listed in successors.values() for each in listed if each in entries):
        entries[each] += 1
    free = [block for block, count in entries.items() if not count]
    for block in free:
        for each in filter(entries.__contains__, successors[block]):
            entries[each] -= 1
            if not entries[each]:
                free.append(each)
    return len(free) < len(entries)
