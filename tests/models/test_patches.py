"""Importing the package changes nothing for a model that has none of our tables."""

from support.environment import ROOT, run_python

PROGRAM = """
import collections, hashlib, inspect, pickle, sys, warnings, zipfile
import keras, numpy as np, tensorflow as tf
sys.path.insert(0, sys.argv[2])
from support import zoo
if sys.argv[3] == "with":
    from tensorflow_ckpt_ops._private.patches import PATCHED
    calls = set()
    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_qualname.endswith("install.<locals>.patched"):
            calls.add(frame.f_locals["function"])
    sys.setprofile(note)

def show(*things):
    print(hashlib.sha256(pickle.dumps([np.asarray(each).tobytes() for each in things])).hexdigest())

warnings.simplefilter("ignore")
folder, optimizers = sys.argv[1], keras.optimizers
accumulating = optimizers.AdamW(gradient_accumulation_steps=2, use_ema=True)
for kind, optimizer in [("einsum", optimizers.LossScaleOptimizer(accumulating)), ("lora", "sgd")]:
    model = keras.models.load_model(zoo.saved(f"{folder}/m.keras", kind, optimizer))
    show(zoo.fit(model), *zoo.state_of(model), keras.ops.copy(model.weights[0]))
    with tf.GradientTape() as tape:
        tape.watch(model.weights[0].value)
        loss = model(zoo.data()[0])
    print([type(each).__name__ for each in tape.gradient(loss, model.trainable_weights)])
    graph = tf.function(model.train_step).get_concrete_function(zoo.data()).graph
    print(sorted(collections.Counter(op.type for op in graph.get_operations()).items()))
    show(zipfile.ZipFile(f"{folder}/m.keras").read("model.weights.h5"))

(late := zoo.Net("made in build")).compile("sgd", "mse", jit_compile=True)
show(zoo.fit(late), late.jit_compile)
plain = keras.Sequential([keras.Input([], dtype="int32"), zoo.table()])
plain.save(f"{folder}/m.h5"), plain.save_weights(f"{folder}/m.weights.h5")
plain.load_weights(f"{folder}/m.weights.h5"), plain.set_weights(plain.get_weights())
keras.saving.KerasFileEditor(f"{folder}/m.weights.h5").save(f"{folder}/edited.weights.h5")
plain.export(f"{folder}/exported", verbose=False)
state = tf.train.Checkpoint(plain)
state.save(f"{folder}/c", tf.train.CheckpointOptions(enable_async=True)), state.sync()
show(*keras.models.load_model(f"{folder}/m.h5").get_weights())
show(open(f"{folder}/m.weights.h5", "rb").read())
print(inspect.getfullargspec(keras.layers.Layer.__init__))

if sys.argv[3] == "with":
    sys.setprofile(None)
    now = {name: getattr(*place) for name, place in PATCHED.items()}
    print(*(name for name, f in now.items() if getattr(f, "fget", f).__wrapped__ not in calls))
"""


def test_a_program_gives_the_same_with_and_without_them(tmp_path):
    without, patched = (
        run_python(PROGRAM, tmp_path, ROOT / "tests", mode).splitlines()
        for mode in ("without", "with")
    )
    *patched, not_reached = patched
    assert patched == without
    # Only a checkpoint of one of our tables, or of another such package's objects, reaches it.
    assert not_reached == "saver.accepts"
