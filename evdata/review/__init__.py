"""People's review of labels, in Label Studio."""
