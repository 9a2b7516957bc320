"""Design matrices beside those of R's model.matrix and lme4, on one small table.

It needs R with lme4. `--save` keeps R's numbers for tests/formula/test_r.py, which does not.
"""

import json
import subprocess
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import arguments
import in_r
import manual
import numpy as np
import pandas as pd

from ergodica.regression.problem import pose

KEPT = Path(__file__).parents[1] / "tests/formula/r.json"

i = np.arange(24)
TABLE = pd.DataFrame(
    {
        "y": (5 + 3 * np.sin(i * i)).round(2),
        "x": (3 + 2 * np.cos(7 * i + 1)).round(2),
        "z": (2 * np.sin(3 * i * i + 2)).round(2),
        "k": [0, 3, 1, 0, 12, 1, 2, 0, 1, 5, 2, 1, 30, 0, 2, 1, 8, 3, 0, 1, 4, 2, 19, 1],
        "zeros": [0, 1, 0, 0, 7, 0, 2, 0, 0, 1, 0, 3, 0, 0, 12, 1, 0, 0, 4, 0, 0, 2, 0, 1],
        "g": np.array(["c", "a", "b"])[i % 3],
        "h": np.array(["u", "v"])[i // 3 % 2],
        "flag": i // 6 % 2 == 1,
        "day": pd.Timestamp("2024-02-27") + pd.to_timedelta(i // 5, "D"),
        "size": pd.Categorical.from_codes(i // 2 % 3, ["large", "medium", "small"], True),
        "grade": pd.Categorical.from_codes(i // 4 % 3, ["low", "mid", "high"], True),
    }
)
OTHERS = "k - zeros - day - size - grade"

# Each is `y ~` this, unless it has a `~`. The numbers and the order of the terms are R's.
SAME_COLUMNS = f"""
1; x; x + z; g; x + g + h; flag; x + x; +x; x:z; x * z; x * g; g * h; x:g; x * g * h; g * flag
x + x:g; g + x:g; x:g + x:h; x:z:g; g + g:h; z:x + x:z; x:x; x * x; (x + z):g; (x + z) * (g + h)
g / x; g / h; g / (x + z); (g + h) / x; g / h / x; x / g; g / x * h; x * z / g
x %in% g; g + h %in% g; g + x %in% g; (x + z) %in% g; x %in% (g + h); x:z %in% g; z * x %in% g
(x + z + g)^2; (x + g + h)^3; (x + z)^5; (x + z + k)^2 - x:z; (x + z)^2:k; (x + z + k)**2
(x * z + k)^2; ((x + z)^2 + k)^2; x * z - z:x; x * g - x; x * g - g; x + z - z + z; x - z; -x + z
x + z - (x + z); x * z * k - x:z:k; x + z + -z; x - (z - x); x + z - (-z); x + z + k - z * k
. - {OTHERS}; 0 + . - {OTHERS}; (. - {OTHERS} - g - flag)^2; . - {OTHERS} + x:z
log(y) ~ . - {OTHERS}; x + y; y + x:z; log(y) ~ x + log(y); log(y) ~ y
0 + x; x - 1; -1 + x; x + 0; x + -1; (0 + x); (x - 1); z + (0 + x); (x + z - 1)^2; (0 + x) * z
0 + x + 1; x - 1 + 1; 1 + x - 1; x - 0; x - (-1); x - (z - 1); x - (1 + z); 0 + (1 + x); (1 + x):z
(1 + x):g; (1 + x) * g; g:(0 + x); 0 + g; 0 + g + h; 0 + x + g; 0 + g:h; 0 + g * h; 0 + x:g
0 + g + x:g; 0 + g / x; 0 + x * g; 0 + x:g + h; 0 + h:g + flag:g
 0 + flag; 0 + flag:x; 0 + factor(k > 1); 0 + size
I(x > 3); I(x > 3) * z; I(x > 3 & z < 0); I(x > 3 | !flag); I(!x > 3); I(g == "a"); I(g != 'a')
I(g < "b"); I(flag == TRUE); I(flag * x); I((x > 3) * (x - 3)); z:factor(x > 3); I(grade > "low")
I(g %in% c("a", "c")); I(k %in% c(0, 2)); I(k %in% 1:3); I(!g %in% "a"); I(2 * k %in% c(1, 2))
I(day >= "2024-02-29"); I(day == "2024/3/1"); I("2024-03-01" > day); as.numeric(day); factor(day)
I(x + z); I(x * z); I(x / z); I(x^2); I(-x^2); I(2^-z); I(x^z^2); I(1 / x); I(x - z - k)
I(1e-3 * x); I(k %% 3); I(k %/% 3); I(-k %% 3)
I(z %% 0.3); I(z %/% -0.7); I(2 * k %% 3); I((2 * k) %% 3)
I(30 / (k + 1) %/% -2^2); I(x * k %% 5 %% 2); I(k %% 3 * 2); I(k^2 %% 5); I(1 + k %% 2 == 1)
log(x); log(x, 2); log(x, base = 10); log(k + 1); log1p(k); log2(x) + log10(x); exp(z) + expm1(x)
sqrt(x) + abs(z); sin(2 * pi * x / 12) + cos(pi * z); tan(z) + tanh(z) + atan(z) + asinh(z)
asin(x / 6) + acos(z / 3); floor(z) + ceiling(x) + trunc(z) + sign(z); round(x); round(k / 2)
round(x, 1) + round(z, digits = 1); qlogis(x / 6) + plogis(z); as.integer(z); as.numeric(flag)
pmin(x, 3); pmax(x - 3, 0); pmin(x, z, 1); ifelse(z > 0, x, 0); ifelse(k > 0, log(k), -1)
ifelse(z > 0, "up", "down"); ifelse(flag, g, "none"); ifelse(x > 4, "a", ifelse(x > 2, "b", "c"))
ifelse(k > 0, ifelse(log(k) > 1, 2, 1), 0); ifelse(x > 3, flag, FALSE)
I(x - mean(x)); I((x - mean(x)) / sd(x)); I(k > median(k)); I((x - min(x)) / max(x))
scale(x); scale(x, scale = FALSE); scale(x, center = FALSE); scale(x, 3, 2); scale(log(x)):g
scale(x, F, T); I(scale(x)^2)
poly(x, 1); poly(x, 3); poly(x, degree = 2); poly(x, 2, raw = TRUE); poly(k, 3); poly(x, 2) * h
poly(x, 2):poly(z, 2); 0 + poly(x, 2):g; stats::poly(log(x), 2, raw = T)
bs(x); bs(x, df = 6); bs(x, 5); bs(x, degree = 1, df = 3); bs(x, knots = c(2, 4)); bs(x, knots = 3)
0 + bs(x, df = 5, intercept = TRUE); bs(x, df = 5, Boundary.knots = c(0, 6)); bs(k, df = 6)
bs(zeros, df = 6); bs(-zeros, df = 6); 0 + bs(x, 4); bs(x, 4):h
ns(x, 1); ns(x, 2); ns(x, df = 4); ns(k, df = 4); 0 + ns(x, 3); ns(x, 3):h; ns(x, knots = c(4, 2))
ns(x, knots = 3); ns(zeros, 4); ns(-zeros, 4); 0 + ns(x, 4, intercept = TRUE)
splines::ns(log(x), 3)
ns(x, 3, Boundary.knots = c(1.5, 4.5)); ns(x, knots = 3, Boundary.knots = c(0, 9)); ns(x, 2) * g
factor(k); as.factor(zeros); factor(k %% 3); factor(round(x)); factor(k / 10 + 0.1 * (k > 2))
factor(g, levels = c("b", "c", "a")); factor(g, c("c", "b", "a"))
factor(g, levels = c("z", "c", "b", "a"))
factor(k %% 3, levels = 2:0); factor(k %% 2, levels = 0:1, labels = c("even", "odd"))
factor(g, labels = c("p", "q", "p")); relevel(factor(g), ref = "b"); relevel(factor(g), 3) * x
relevel(factor(k), "2"); relevel(factor(k), ref = 2); as.character(flag)
cut(x, 3); cut(k, c(-1, 0, 2, 100)); cut(x, breaks = c(-Inf, 2.5, 4, Inf)); cut(k, 4)
cut(k, c(0, 1, 3, 30), include.lowest = TRUE); cut(k, c(0, 1, 3, 31), right = FALSE)
cut(k, c(0, 2, 30), right = FALSE, include.lowest = TRUE); cut(x + 1000, 3); z:cut(x, 2)
cut(x, c(0, 3, 6), labels = c("low", "high"))
x + offset(z); offset(log(x)); offset(x) + offset(z) + g; 0 + offset(z) + x; offset(z) - 1 + g
(x + offset(z)); x + (offset(z)); x + offset(z) + offset(z); x + offset(2 * z - log(x))
I(y > 5) ~ x; log(y, 2) ~ x; scale(y) ~ x; I(y %% 2) ~ x; pmin(y, 6) ~ x
(1 | g); x + (1 | g); (1 | g) + x; 0 + x + (1 | g); x + (1 | g) - 1; (1 | g) + (1 | h); (1 | k)
(1 | g:h); (1 | g/h); (1 | g/h/flag); (x | g); (1 + x | g); (0 + x | g); (x - 1 | g); (-1 + x | g)
(1 | g) + (0 + x | g); (x || g); (0 + x + z || g); (x * z | h); (x | g/h); (h | g); (0 + h | g)
(log(x) | g); (poly(x, 2) | h); (1 | day); (x + (1 | g)); x * h + ((1 | g)); ((0 + x) | g)
"""
# Other columns for the same model: each set is a linear function of the other.
SAME_SPAN = """
size; grade; grade * x; ordered(g); g:h; x + g:h; 0 + I(x > 3) + g; g:h + g:flag
"""
# Other models. docs/formulas.md says how.
OTHER_MODEL = f"""
day; z:I(x > 3); 0 + I(x > 3); x:z + x:g; . - {OTHERS} + offset(x); (h || g); as.numeric(factor(k))
"""


def _formulas(block):
    sides = [side.strip() for side in block.strip().replace("\n", ";").split(";")]
    return [side if "~" in side else f"y ~ {side}" for side in sides]


EXPECTED = {
    **dict.fromkeys(_formulas(SAME_COLUMNS), "same columns"),
    **dict.fromkeys(_formulas(SAME_SPAN), "same span"),
    **dict.fromkeys(_formulas(OTHER_MODEL), "other model"),
}


def our_design(formula):
    """The response and offset, the fixed columns, and those of each independent group term."""
    with warnings.catch_warnings(action="ignore"):
        cases = pose(formula, TABLE).cases
    fixed = [column for term in cases.terms for column in term[:].columns()]
    groups = []
    for group in cases.groups:
        members = np.eye(len(group.factor.levels))[group.factor.codes].T
        effects = [list(members * column) for column in group[:].columns()]
        groups += [[x for own in effects for x in own]] if group.correlated else effects
    return [[cases.response.values, cases.offset], fixed, *groups]


def r_designs(rscript):
    with tempfile.TemporaryDirectory() as name:
        TABLE.to_csv((folder := Path(name)) / "table.csv", index=False)
        (folder / "formulas.txt").write_text("\n".join(EXPECTED) + "\n")
        subprocess.run([rscript, Path(__file__).with_suffix(".R"), folder], check=True)
        for line, formula in enumerate(EXPECTED, 1):
            cells = pd.read_csv(folder / f"{line}.csv", header=None, dtype=str)
            parts = defaultdict(list)
            for position, (header, *column) in enumerate(cells.T.to_numpy()):
                group = header.rpartition("|")[2]
                part = "left" if position < 2 else group if group.isdigit() else "fixed"
                parts[part].append([float(f"{float(x):.10g}") for x in column])
            yield formula, [parts.pop("left"), parts.pop("fixed", []), *parts.values()]


def agreement(ours, theirs):
    """Group terms, and the columns of a design, may come in any order."""

    def digest(columns):
        return np.sort(
            np.reshape(columns, (-1, len(TABLE))) @ np.random.default_rng(0).normal(size=len(TABLE))
        )

    def same(one, other):
        return len(one) == len(other) and np.allclose(digest(one), digest(other), 1e-8, 1e-8)

    groups = [
        sorted(design[2:], key=lambda x: digest(x).round(5).tolist()) for design in (ours, theirs)
    ]
    if (
        not np.allclose(ours[0], theirs[0])
        or len(ours) != len(theirs)
        or not all(map(same, *groups))
    ):
        return "other model"
    if same(ours[1], theirs[1]):
        return "same columns"
    ranks = {np.linalg.matrix_rank(x, 1e-7) for x in (ours[1], theirs[1], [*ours[1], *theirs[1]])}
    return "same span" if len(ranks) == 1 else "other model"


def save(designs):
    """Each distinct column once, on a line, and each design as positions among them."""
    columns = {}
    lines = [
        f"{json.dumps(formula)}: "
        + json.dumps(
            [[columns.setdefault(tuple(x), len(columns)) for x in part] for part in design]
        )
        for formula, design in designs.items()
    ]
    rows = [
        json.dumps([int(x) if x.is_integer() else x for x in column], separators=",:")
        for column in columns
    ]
    text = (
        '{"designs": {\n' + ",\n".join(lines) + '\n}, "columns": [\n' + ",\n".join(rows) + "\n]}\n"
    )
    KEPT.write_text(text)


def main():
    options = arguments.parse(__doc__, rscript="Rscript", save=False)
    designs = dict(r_designs(options.rscript))
    if options.save:
        save(designs)
    found = {formula: agreement(our_design(formula), theirs) for formula, theirs in designs.items()}
    for formula, outcome in found.items():
        if {outcome, EXPECTED[formula]} != {"same columns"}:
            print(f"{outcome:12}  {formula}", "(unexpected)" * (outcome != EXPECTED[formula]))
    same = list(found.values()).count("same columns")
    row = {"formulas": len(found), "same columns": same, "other columns": len(found) - same}
    stats, lme4 = (in_r.version(options.rscript, package) for package in ("stats", "lme4"))
    manual.write("formulas", [row], f"R's {stats}, {lme4}")
    return found != EXPECTED


if __name__ == "__main__":
    raise SystemExit(main())
