"""Plots a sweep of `gemsxr bench` from pandas: the rate of each configuration against one axis."""

import argparse
import re

import matplotlib.pyplot as plt

import gemsxr

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", help="a result file, such as threads.json")
    parser.add_argument("axis", help="one of its axes, such as threads")
    parser.add_argument("figure", help="the file to draw, such as threads.png")
    given = parser.parse_args()

    samples = gemsxr.read_results(given.result)
    if given.axis not in samples:
        parser.error(f"{given.result} has no axis {given.axis}")
    samples["rate"] = samples["items_per_second"] / 1e6
    # A name such as cpu/threads:2/isa:avx2 gives the line cpu/isa:avx2.
    samples["line"] = samples["name"].str.replace(f"/{re.escape(given.axis)}:[^/]*", "", regex=True)
    rates = samples.pivot_table("rate", given.axis, "line", aggfunc="median")
    print(rates.round(1))
    rates.plot(marker="o", ylabel="million events a second", grid=True).set_ylim(bottom=0)
    plt.savefig(given.figure)
