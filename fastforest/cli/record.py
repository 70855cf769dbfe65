"""What a model remembers of how its training file was read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastforest.cli.options import NO_LABELS, Labels, Spelling


class Record(NamedTuple):
    """A model from Python has none of it. What each column holds is in the model's schema."""

    target: str | None = None
    missing: Sequence[str] = ()
    spellings: Mapping[str, Spelling] = {}
    date_format: str | None = None
    first_year: int | None = None
    baseline: float | None = None
    """The accuracy of always saying the commonest class."""
    event: str | None = None
    event_labels: Labels = NO_LABELS
    treatment: str | None = None

    def to_state(self) -> dict[str, Any]:
        spellings = {name: list(each) for name, each in self.spellings.items()}
        lists = {"missing": list(self.missing), "event_labels": list(map(list, self.event_labels))}
        return self._asdict() | lists | {"spellings": spellings}

    @classmethod
    def from_state(cls, state: Any) -> "Record":
        try:
            spellings = {
                name: Spelling(str(convention), bool(thousands), str(unit))
                for name, (convention, thousands, unit) in state["spellings"].items()
            }
            optional = {"target": str, "date_format": str, "first_year": int, "baseline": float}
            optional |= {"event": str, "treatment": str}
            rest = {key: kind(state[key]) for key, kind in optional.items() if state.get(key)}
            labels = (list(map(str, side)) for side in state.get("event_labels", ()))
            rest["event_labels"] = Labels(*labels)
            return cls(missing=list(map(str, state["missing"])), spellings=spellings, **rest)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise ValueError("The model's record of its training file is damaged.") from None
