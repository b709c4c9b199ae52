"""What the tables on Wormhole share: the preset, and the same chip without its three fitted constants."""

PRESET = "n150-like"
COLUMNS = (1, 2, 3, 4, 6, 7, 8, 9)  # of the cores that were measured
ROWS = (1, 2, 3, 4, 5, 7, 8, 9)
PEAK_RATES = {"LoFi": 1.0, "HiFi2": 0.5, "HiFi4": 0.25}
UNFITTED = {
    "noc.port_latency": 0,
    "core.launch": 0,
    "core.rates": {"bfp4": PEAK_RATES["LoFi"], "bfp8": PEAK_RATES["HiFi2"], "bf16": PEAK_RATES["HiFi4"]},
}
