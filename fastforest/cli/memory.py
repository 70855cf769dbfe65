"""What a model remembers of how its training file was read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastforest.cli.spelling import Spelling

ATTRIBUTE = "_command_line_"


class Memory(NamedTuple):
    """A model from Python has none of it. What each column holds is in the model's schema."""

    target: str | None
    missing: Sequence[str]
    spellings: Mapping[str, Spelling]


def remember(model: Any, memory: Memory) -> None:
    spellings = {name: list(each) for name, each in memory.spellings.items()}
    state = {"target": memory.target, "missing": list(memory.missing), "spellings": spellings}
    setattr(model, ATTRIBUTE, state)


def recall(model: Any) -> Memory:
    if not hasattr(model, ATTRIBUTE):
        return Memory(None, [], {})
    state = getattr(model, ATTRIBUTE)
    try:
        spellings = {
            name: Spelling(str(convention), bool(thousands), str(unit))
            for name, (convention, thousands, unit) in state["spellings"].items()
        }
        return Memory(str(state["target"]), list(map(str, state["missing"])), spellings)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError("The model's record of its training file is damaged.") from None
