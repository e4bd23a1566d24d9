"""From labels as people write them to nodes of a tree: CPC and IPC codes in `cpc`, a company's own in `custom`."""
