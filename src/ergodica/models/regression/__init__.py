"""Stand-ins for the modules that the first release's pickles of a `RegressionFit` name."""

import sys
from functools import partial
from types import ModuleType
from typing import Any

from ergodica.formula import factors, model_frame, responses, terms

_KEPT: dict[str, dict[str, type]] = {
    "cases": {"Cases": model_frame.ModelFrame},
    "factors": {"Factor": factors.Factor},
    "responses": {"Response": responses.Response},
    "terms": {"Group": terms.Group, "Part": terms.Part, "Term": terms.Term},
}
_OF_THE_FORMULA = ("algebra", "evaluate", "expressions", "formula", "specification")
_OF_THE_FAMILY = ("families", "information", "likelihoods", "outcomes", "scales")


class _AnyName(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return cls


class _Discarded(metaclass=_AnyName):
    """Stands for any class or function in a parsed specification, which a fit parses again."""

    def __new__(cls, *arguments: Any) -> "_Discarded":
        return super().__new__(cls)


for _name in (*_KEPT, *_OF_THE_FORMULA, *_OF_THE_FAMILY):
    sys.modules[f"{__name__}.{_name}"] = _module = ModuleType(f"{__name__}.{_name}")
    vars(_module).update(_KEPT.get(_name, {}), __getattr__=partial(getattr, _Discarded))
