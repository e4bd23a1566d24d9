"""From labelled records to a finished model folder. `run.train` is the way in."""
