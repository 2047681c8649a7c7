"""Where a benchmark's rows come from: a data folder, or else the Hugging Face hub."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metareason.data.rows import Row
from metareason.data.tables import read_table
from metareason.runtime.errors import InputError, MetareasonError


@dataclass(frozen=True)
class Source:
    """One split of a benchmark: its file in a data folder, and its place on the hub."""

    file: str
    hub: str
    split: str
    configs: tuple[str | None, ...] = (None,)

    def rows(self, data_dir: Path | None) -> Iterator[Row]:
        if data_dir is not None:
            yield from read_table(local_file(data_dir, self.file), ("problem", "question", "puzzles")).rows
            return
        way_out = f"To work without the hub, give --data-dir a folder that holds {self.file}."
        for config in self.configs:
            splits = download(self.hub, config, way_out)
            if self.split not in splits:
                raise MetareasonError(f"{self.hub} on the hub has no split named {self.split!r}. {way_out}")
            yield from hub_rows(self.hub, splits[self.split])


def local_file(data_dir: Path, file: str) -> Path:
    """A benchmark's file, which may have been unpacked."""
    for path in (data_dir / file, data_dir / file.removesuffix(".gz")):
        if path.is_file():
            return path
    raise InputError(f"{data_dir / file} does not exist. Put it there, or leave out --data-dir to download it.")


def download(name: str, config: str | None, way_out: str) -> Any:
    """All the splits of a data set on the hub, by name."""
    import datasets  # Slow to import.

    try:
        return datasets.load_dataset(name, config)
    except Exception as error:  # The hub's client, its HTTP library and Arrow each have their own errors.
        cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        # `datasets` has no error class for a missing or unknown configuration.
        kind = InputError if isinstance(error, ValueError) and "config" in cause.lower() else MetareasonError
        raise kind(f"Could not load {name} from the Hugging Face hub: {cause}. {way_out}") from error


def hub_rows(name: str, dataset: Any) -> Iterator[Row]:
    from metareason.data.parquet import arrow_rows

    return arrow_rows(name, dataset.with_format("arrow").iter(1000))
