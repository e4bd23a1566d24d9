"""The hierarchical metric. `evaluate_metric.py` stands alone, because the Hub serves it as a single script."""
