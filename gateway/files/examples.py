"""The operator's few-shot examples."""

from pathlib import Path

from gateway.files.reading import Fields, Source, read, required


def read_examples(path: Path) -> list[tuple[str, str]]:
    """Each row's query and reference."""

    def example(fields: Fields) -> tuple[str, str]:
        return required(fields, "query"), required(fields, "reference")

    return read(Source(path), example, ("query", "reference")).complete()
