"""The folders that the libraries load, exported on first use as their documentation says."""

from pathlib import Path

from bench.models.cache import cached


def _folder_name(repository: str) -> str:
    return f"{repository.replace('/', '--')}--onnx"


def by_optimum(repository: str) -> Path:
    """An encoder, and one decoder that serves with and without a cache."""

    def write(path: Path) -> None:
        from optimum.exporters.onnx import main_export

        main_export(repository, path, do_validation=False)

    return cached(_folder_name(repository), write)


def by_sentence_transformers(repository: str) -> Path:
    def write(path: Path) -> None:
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(repository, backend="onnx").save_pretrained(str(path))

    return cached(_folder_name(repository), write)
