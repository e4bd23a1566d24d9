"""What a job tells its user at the end."""

from collections.abc import Iterable, Iterator

from ..configuration_thmm import THMMConfig
from ..dataset_builder.errors import InputError
from .lines import needs_review, trained_on
from .sheet import Result


class Tally:
    def __init__(self, config: THMMConfig) -> None:
        self.config = config
        self.records = self.failed = self.untrained = self.to_review = 0
        self._first_error = self._first_untrained = ""

    def counted(self, results: Iterable[Result]) -> Iterator[Result]:
        """Pass the results on. If all of them failed, raise at their end, which is before an output is put in place."""
        for row, line in results:
            self.records += 1
            self.failed += "error" in line
            self.untrained += "warning" in line
            self.to_review += needs_review(self.config, line)
            self._first_error = self._first_error or line.get("error", "")
            self._first_untrained = self._first_untrained or (row.place if "warning" in line else "")
            yield row, line
        if self.failed == self.records:
            raise InputError(f"No record could be classified. The first of {self.records:,}: {self._first_error}")

    def warnings(self) -> list[str]:
        found = []
        if self.untrained:
            found.append(
                f"{self.untrained:,} of {self.records:,} records have none of the fields that the model was trained on "
                f"({trained_on(self.config)}). Their other text was read instead, which is less accurate, so they need "
                f"review. The first: {self._first_untrained}"
            )
        if self.failed:
            found.append(
                f"{self.failed:,} of {self.records:,} records could not be classified. The first: {self._first_error}"
            )
        return found

    def __str__(self) -> str:
        return f"Classified {self.records - self.failed:,} of {self.records:,} records; {self.to_review:,} to review."
