"""Output appears whole or not at all."""

import pytest

from thmm.dataset_builder.atomic import atomic_file, atomic_folder


@pytest.mark.parametrize(("atomic", "inner"), [(atomic_file, "."), (atomic_folder, "file")])
def test_only_a_finished_write_replaces_the_target(tmp_path, atomic, inner):
    target = tmp_path / "out"
    for text in ("old", "new"):
        with atomic(target) as temporary:
            (temporary / inner).write_text(text)
    with pytest.raises(KeyboardInterrupt), atomic(target) as temporary:
        (temporary / inner).write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    assert (target / inner).read_text() == "new"
    (tmp_path / "usual").touch()
    assert (target / inner).stat().st_mode == (tmp_path / "usual").stat().st_mode
