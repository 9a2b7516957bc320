"""The path under which the first release documented, and pickled, `RegressionFit`."""

from ergodica.regression.result import RegressionFit

__all__ = ["RegressionFit"]
