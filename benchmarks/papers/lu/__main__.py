"""Run the experiments, and write their tables and pictures."""

from papers.lu import logistic, pictures, step_range, synthetic, tables


def main():
    toys, regression, ranges = (part.run() for part in (synthetic, logistic, step_range))
    for shown in (tables, pictures):
        shown.against_step(toys["step"])
        shown.peaks(toys["reach"], toys["mass"])
        shown.regression(regression)
        shown.ranges(ranges)


if __name__ == "__main__":
    main()
