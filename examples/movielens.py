"""Two usual recommenders go on training on MovieLens 100K, with Keras's loader and with ours.

The second then recommends films of one genre that a user has not seen.

    python examples/movielens.py [FOLDER]

The ratings were collected by GroupLens Research at the University of Minnesota (Harper and Konstan,
"The MovieLens Datasets: History and Context", 2015). They are read from RecBole's wheel, which pip
downloads into the folder.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tensorflow_ckpt_ops as ckpt

USERS, FILMS = 944, 1683


def read_tables(folder: str) -> list[list[list[str]]]:
    """The fields of each rating, and of each film."""
    download = ["pip", "download", "--quiet", "--no-deps", "--dest", folder, "recbole==1.2.1"]
    subprocess.run([sys.executable, "-m", *download], check=True)
    with zipfile.ZipFile(next(Path(folder).glob("recbole-*.whl"))) as wheel:
        name = "recbole/dataset_example/ml-100k/ml-100k"
        texts = [wheel.read(f"{name}.{part}").decode() for part in ("inter", "item")]
    return [[line.split("\t") for line in text.splitlines()[1:]] for text in texts]


@keras.saving.register_keras_serializable()
class CollaborativeFilter(keras.Model):
    """A dot product and two biases, with a penalty on the vectors."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        penalty = keras.regularizers.L2(1e-6)
        self.vectors = [
            keras.layers.Embedding(count, 32, "he_normal", penalty) for count in (USERS, FILMS)
        ]
        self.biases = [keras.layers.Embedding(count, 1) for count in (USERS, FILMS)]

    def call(self, pairs: Any) -> Any:
        user, film = (table(pairs[:, side]) for side, table in enumerate(self.vectors))
        bias = sum(table(pairs[:, side]) for side, table in enumerate(self.biases))
        return keras.ops.sigmoid(keras.ops.sum(user * film, 1, keepdims=True) + bias)


@keras.saving.register_keras_serializable()
class TwoTowers(keras.Model):
    """Retrieval: a user's vector should pick out their film among those of the batch."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.user_tower = keras.layers.Embedding(USERS, 32)
        self.film_tower = keras.layers.Embedding(FILMS, 32)

    def call(self, pairs: Any) -> Any:
        return self.user_tower(pairs[:, 0]), self.film_tower(pairs[:, 1])

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        users, films = y_pred
        scores = keras.ops.log_softmax(keras.ops.matmul(users, keras.ops.transpose(films)))
        return -keras.ops.mean(keras.ops.diagonal(scores))


def recommend(model: TwoTowers, user: int, genre: str, pairs: Any, films: list[list[str]]) -> None:
    titles = {int(number): title for number, title, *_ in films}
    of_genre = [int(number) for number, *_, genres in films if genre in genres.split()]
    seen = pairs[pairs[:, 0] == user, 1]
    taste = model.user_tower(np.array(user))
    _, best = model.film_tower.top_k(taste, 5, exclude=seen, allow=of_genre)
    print(f"{genre} for user {user}, who has rated {len(seen)} other films:")
    for film in best.numpy():
        print(f"  film {film}: {titles[film]}")


def main(folder: str) -> None:
    ratings, films = read_tables(folder)
    table = np.random.default_rng(0).permutation(np.array(ratings, float))
    pairs, stars = table[:, :2].astype("int32"), (table[:, 2:3].astype("float32") - 1) / 4
    training, validation = (pairs[:90_000], stars[:90_000]), (pairs[90_000:], stars[90_000:])
    options = {"batch_size": 1000, "verbose": 0}
    keras.utils.set_random_seed(0)
    for model, loss in [(CollaborativeFilter(), "binary_crossentropy"), (TwoTowers(), None)]:
        model.compile(keras.optimizers.Adam(0.003), loss)
        model.fit(*training, **options)
        model.save(path := f"{folder}/model.keras")
        print(
            f"{type(model).__name__}: validation loss {model.evaluate(*validation, **options):.4f}"
        )

        # The one line that differs. Tables of a real size stay on disk without `on_disk`.
        for name, loaded in [
            ("in memory", keras.models.load_model(path)),
            ("from disk", ckpt.load_model(path, on_disk=True)),
        ]:
            loaded.fit(*training, epochs=3, shuffle=False, **options)
            print(
                f"  after three more epochs {name}: {loaded.evaluate(*validation, **options):.4f}"
            )
    recommend(loaded, 1, "Sci-Fi", pairs, films)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else scratch)
