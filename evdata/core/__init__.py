"""The model: events, clocks, cameras, rigs, labels and stages. No I/O."""
