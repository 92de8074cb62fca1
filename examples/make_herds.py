"""Write simulated_herds.csv: four culled herds. They describe no real population."""

from pathlib import Path

import numpy as np
import pandas as pd

YEARS = np.arange(1986, 2026)
# Each herd's initial count, and its growth as a function of this and last year's post-cull sizes.
HERDS = {
    "north": (250, lambda size, previous_size: 0.6 * (1 - previous_size / 900)),
    "south": (60, lambda size, previous_size: 0.35 * (1 - (size / 500) ** 3)),
    "east": (400, lambda size, previous_size: 0.07),
    "island": (40, lambda size, previous_size: 0.5 * (1 - size / 80)),
}


def simulate_herd(rng, name, snow):
    """Simulate the counts and culls of the herd `name`, given each year's `snow` depth."""
    count, growth = HERDS[name]
    rows, previous_size = [], count
    for year, depth in zip(YEARS, snow, strict=True):
        cull = round(count * rng.uniform(0, 0.16))
        rows.append({"herd": name, "year": year, "N": count, "cull": cull, "snow": depth})
        postharvest_size, snow_effect = count - cull, -0.002 * (depth - 120)
        count, previous_size = (
            round(
                postharvest_size
                * np.exp(
                    growth(postharvest_size, previous_size) + snow_effect + rng.normal(0, 0.06)
                )
            ),
            postharvest_size,
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    snow = rng.normal(120, 35, len(YEARS)).round()
    herds = pd.concat([simulate_herd(rng, name, snow) for name in HERDS], ignore_index=True)
    # One count is missing, and another was entered as 0 when it was missing.
    herds.loc[(herds["herd"] == "north") & (herds["year"] == 2001), "N"] = np.nan
    herds.loc[(herds["herd"] == "island") & (herds["year"] == 1994), "N"] = 0
    path = Path(__file__).with_name("simulated_herds.csv")
    herds.to_csv(path, index=False, float_format="%g", na_rep="NA")
