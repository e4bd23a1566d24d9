"""The paper's study, on any corpus: its rows, their results, and what follows from them."""
