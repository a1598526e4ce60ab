"""Scores a clusterer of one's own against the generator's truth, at three photon rates."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import gemsxr


def my_clusterer(hits: pd.DataFrame) -> NDArray[np.int64]:
    """Gives each hit the number of its cluster. This one looks at time alone; put yours here."""
    times = hits["time"].to_numpy()
    return np.cumsum(np.diff(times, prepend=times[:1]) > 3)


def score(hits: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """A cluster finds the photon of its largest hit, if no other photon has a hit in it."""
    moment = hits["charge"] * hits["channel"].astype(float)
    by_cluster = hits.assign(moment=moment).groupby("cluster")
    clusters = pd.DataFrame({
        "photon": hits["photon"][by_cluster["charge"].idxmax()].to_numpy(),
        "photons": by_cluster["photon"].nunique(),
        "charge": by_cluster["charge"].sum(),
        "position": by_cluster["moment"].sum() / by_cluster["charge"].sum()})
    pure = clusters[(clusters["photons"] == 1) & (clusters["photon"] >= 0)]
    found = pure.sort_values("charge").drop_duplicates("photon", keep="last")  # of a split photon
    error = found["position"].to_numpy() - truth["position"][found["photon"]].to_numpy()
    return {"found": len(found) / len(truth), "fakes": 1 - len(found) / len(clusters),
            "resolution": float(error.std())}


if __name__ == "__main__":
    for rate in (1e5, 1e6, 1e7):
        data = gemsxr.generate("tiny", {"source.photon_rate": rate}, truth=True)
        hits = pd.DataFrame(data.hits())
        scores = score(hits.assign(cluster=my_clusterer(hits)), pd.DataFrame(data.truth))
        print(f"{rate:.0e} photons/s: found {scores['found']:.1%}, fakes {scores['fakes']:.1%}, "
              f"resolution {scores['resolution']:.3f} channels")
