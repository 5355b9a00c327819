"""A recommender's life: train with stock Keras, fine-tune from disk on new items, and reload."""

import tempfile

import keras
import numpy as np

import tensorflow_ckpt_ops as ckpt

USERS, ITEMS, NEW_ITEMS, TASTES = 200, 500, 20, 4
rng = np.random.default_rng(0)


def clicks(first_item: int, last_item: int, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """A user clicks the items that share their taste."""
    users, items = rng.integers(USERS, size=count), rng.integers(first_item, last_item, size=count)
    return [users, items], (users % TASTES == items % TASTES).astype(np.float32)


def accuracy(model: keras.Model, first_item: int, last_item: int) -> float:
    pairs, clicked = clicks(first_item, last_item, 2000)
    return float(np.mean((model.predict(pairs, batch_size=2000, verbose=0)[:, 0] > 0) == clicked))


def train_with_stock_keras(path: str) -> None:
    user, item = keras.Input([], dtype="int64"), keras.Input([], dtype="int64")
    vectors = [
        keras.layers.Embedding(USERS, 8, name="users")(user),
        keras.layers.Embedding(ITEMS, 8, name="items")(item),
    ]
    model = keras.Model([user, item], keras.layers.Dot(1)(vectors))
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(*clicks(0, ITEMS, 50_000), batch_size=500, epochs=2, verbose=0)
    model.save(path)


def main(folder: str) -> None:
    keras.utils.set_random_seed(0)
    train_with_stock_keras(path := f"{folder}/recommender.keras")
    # A real model's tables are large enough to stay on disk without being named.
    live = ckpt.load_model(path, on_disk="items")
    print(f"Serving {ITEMS} items, with accuracy {accuracy(live, 0, ITEMS):.2f}")

    tuned = ckpt.load_model(path, on_disk="items")
    ckpt.add_rows(tuned.get_layer("items"), NEW_ITEMS)
    tuned.fit(*clicks(ITEMS, ITEMS + NEW_ITEMS, 10_000), batch_size=500, verbose=0)
    items = tuned.get_layer("items").embedding
    delta = items.save(f"{folder}/new_items")
    print(f"Fine-tuned from disk, and saved a delta for {items.size().numpy()} items")

    live.get_layer("items").reload(delta)
    print(f"Reloaded, with accuracy {accuracy(live, ITEMS, ITEMS + NEW_ITEMS):.2f} on the new ones")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
