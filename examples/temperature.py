"""Finds a plasma's temperature from the slope of its spectrum."""

import numpy as np

import gemsxr

FROM_KEV, TO_KEV = 3, 7  # clear of the spectrum's lower end, and of the ADC's saturation


def temperature_of(result: gemsxr.Result) -> float:
    """Bremsstrahlung falls as exp(-E / T) / E, so ln(counts * E) has the slope -1 / T."""
    spectrum = result.to_xarray().sum(["time", "position"]).sel(energy=slice(FROM_KEV, TO_KEV))
    energy, counts = spectrum["energy"].values, spectrum.values
    slope, _ = np.polyfit(energy, np.log(counts * energy), 1, w=np.sqrt(counts))
    return float(-1 / slope)


if __name__ == "__main__":
    for true in (1.5, 2.5, 4.0):
        data = gemsxr.generate(settings={"source.events": 2e6, "source.bremsstrahlung": True,
                                         "source.temperature": true})
        print(f"generated {true:.2f} keV, fitted {temperature_of(gemsxr.analyse(data)):.2f} keV")
