"""Embeds many sentences with Ray Data. MiniLM is compiled once, and each worker unpickles it."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from examples.embed_sentences import SENTENCES, Embedder


class Worker:
    def __init__(self, stored: Any) -> None:
        import ray

        self.embed = ray.get(stored)  # The program arrives as machine code and packed weights.

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        vectors = self.embed(batch["text"].tolist())
        facts = {"worker": os.getpid(), "compilations": self.embed.program.compilations}
        return batch | {"vector": vectors} | {k: np.full(len(vectors), v) for k, v in facts.items()}


@contextmanager
def local_cluster(cores: int) -> Iterator[Any]:
    """Ray on this machine, listening on the loopback address and contacting no other."""
    with tempfile.TemporaryDirectory() as home:
        # Unless it finds this file, Ray asks the clouds' metadata servers where it is running,
        # even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = home
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On Linux too, this means loopback.
        import ray.data  # It reads those settings as it is imported.

        ray.init(
            "local", num_cpus=cores, include_dashboard=False, _temp_dir=home, logging_level="error"
        )
        try:
            yield ray
        finally:
            ray.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a sentence on each line")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    notes = [f"Note {number}: {text}" for number in range(128) for text in SENTENCES]
    sentences = arguments.file.read_text().splitlines() if arguments.file else notes

    embed = Embedder(threads=1)
    with local_cluster(arguments.workers) as ray:
        ray.data.DataContext.get_current().enable_progress_bars = False
        texts = ray.data.from_items([{"text": sentence} for sentence in sentences])
        rows = texts.map_batches(
            Worker,
            fn_constructor_args=(ray.put(embed),),
            compute=ray.data.ActorPoolStrategy(size=arguments.workers),
            batch_size=32,
            num_cpus=1,
        ).take_all()

    compilations = {row["worker"]: row["compilations"] for row in rows}
    print(f"{len(compilations)} workers embedded {len(rows)} sentences")
    print(f"they compiled the model {sum(compilations.values())} times")
    error = max(np.abs(row["vector"] - embed([row["text"]])[0]).max() for row in rows[::64])
    print(f"a sample differs from this process's own results by at most {error:.1e}")


if __name__ == "__main__":
    main()
