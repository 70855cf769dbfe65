"""`estimators_`: a list through which a forest's trees can be changed, as in scikit-learn."""

from collections.abc import Callable
from typing import Any


def _written_through(change: Callable[..., Any]) -> Any:
    def method(self: "Members", *arguments: Any, **keywords: Any) -> Any:
        changed = list(self)
        result = change(changed, *arguments, **keywords)
        self.owner.estimators_ = changed
        list.__setitem__(self, slice(None), changed)
        return result

    return method


class Members(list[Any]):
    """The forest predicts from its own arrays, so a change to a plain list would go unnoticed."""

    def __init__(self, owner: Any, trees: list[Any]) -> None:
        super().__init__(trees)
        self.owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    append = _written_through(list.append)
    extend = _written_through(list.extend)
    insert = _written_through(list.insert)
    pop = _written_through(list.pop)
    remove = _written_through(list.remove)
    clear = _written_through(list.clear)
    reverse = _written_through(list.reverse)
    sort = _written_through(list.sort)
    __setitem__ = _written_through(list.__setitem__)
    __delitem__ = _written_through(list.__delitem__)
