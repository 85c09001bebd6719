"""Read a folder of pictures and PDFs with Ray Data, and write a row for each page as Parquet.

Usage: python batch.py DOCUMENTS OUTPUT [--det MODEL --rec MODEL] [--workers N]

RAY_ADDRESS names the cluster. Its nodes must see DOCUMENTS and OUTPUT, which may be in a bucket;
the models travel to them as a pickle. Ray runs again whatever a lost worker had not finished. A
file that cannot be read gets a row with its error.
"""

import argparse

import pyarrow as pa
import ray

import skiff

SCHEMA = pa.schema(
    {"path": pa.string(), "page": pa.int32(), "text": pa.string(), "error": pa.string()}
)


class Reader:
    def __init__(self, ocr: skiff.Ocr) -> None:
        self.ocr = ocr

    def __call__(self, files: pa.Table) -> pa.Table:
        rows = [
            {
                "path": files["path"][page.input].as_py(),
                "page": page.number,
                "text": page.result.text,
                "error": str(page.error) if page.error else None,
            }
            for page in self.ocr.pages(files["bytes"].to_pylist())
        ]
        return pa.Table.from_pylist(rows, SCHEMA)


def main() -> None:
    parser = argparse.ArgumentParser(description="Read a folder of documents on a Ray cluster.")
    parser.add_argument("documents")
    parser.add_argument("output")
    parser.add_argument("--det", help="by default, Paddle's own from the hub")
    parser.add_argument("--rec")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    files = ray.data.read_binary_files(arguments.documents, include_paths=True)
    pages = files.map_batches(
        Reader,
        # Ray gives each worker one CPU, so the models get one thread.
        fn_constructor_args=[skiff.Ocr(arguments.det, arguments.rec, threads=1)],
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        batch_size=4,
        batch_format="pyarrow",
    )
    pages.write_parquet(arguments.output)


if __name__ == "__main__":
    main()
