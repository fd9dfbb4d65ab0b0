"""Wrote the models beside it, with TensorFlow 2.22 and Keras 3.16: `python export.py`.

They are default exports, so their batch is open. Their weights are random.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def chain(*parts):
    def apply(value):
        for part in parts:
            value = part(value)
        return value

    return apply


def conv(filters, kernel=1, **options):
    return layers.Conv2D(filters, kernel, padding="same", **options)


def gated(image):
    image = conv(4, 3, activation="silu")(image)
    means = layers.Reshape((1, 1, 4))(layers.GlobalAveragePooling2D()(image))
    image = image * conv(4, activation="hard_sigmoid")(means)
    return {"map": conv(2, activation="tanh")(image), "peak": layers.GlobalMaxPooling2D()(image)}


def merged(image):
    first, second = conv(3, activation="elu")(image), layers.PReLU("uniform")(conv(3)(image))
    parts = [merge()([first, second]) for merge in (layers.Maximum, layers.Minimum, layers.Average)]
    ratio = first / (ops.abs(second) + 1)
    return ops.log_softmax(layers.Concatenate()([*parts, layers.Subtract()([ratio, second])]))


def shuffled(image):
    left, right = ops.split(conv(8)(image), 2, axis=-1)
    pairs = ops.stack([left, layers.DepthwiseConv2D(3, padding="same")(right)], axis=-1)
    image = layers.ReLU(6)(layers.Reshape((5, 6, 8))(pairs))
    return ops.repeat(layers.Cropping2D(1)(layers.ZeroPadding2D((2, 0))(image)), 2, axis=2)


IMAGE, SEQUENCE = (5, 6, 2), (11, 3)
MODELS = {
    "upsampling": (IMAGE, chain(
        conv(3), layers.UpSampling2D((2, 3)), conv(2, 3),
        layers.UpSampling2D(interpolation="bilinear"), layers.Resizing(7, 9),
    )),
    "dilated_2d": (IMAGE, chain(
        conv(3, 3, dilation_rate=(2, 3), activation="relu"),
        layers.DepthwiseConv2D(3, padding="same", dilation_rate=2),
        layers.SeparableConv2D(3, 2, dilation_rate=2), layers.Flatten(), layers.Dense(9),
    )),
    "dilated_1d": (SEQUENCE, chain(
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="relu"),
        layers.SeparableConv1D(4, 2, padding="same", dilation_rate=4),
        layers.MaxPooling1D(), layers.UpSampling1D(3), layers.AveragePooling1D(2, padding="same"),
    )),
    "transposed_2d": (IMAGE, chain(
        layers.Conv2DTranspose(3, 3, 2, "same", activation="relu"),
        layers.Conv2DTranspose(2, (2, 3), (3, 2)), layers.BatchNormalization(),
    )),
    "transposed_1d": (SEQUENCE, chain(layers.Conv1DTranspose(2, 3, 2), layers.Cropping1D(2))),
    "rows": (SEQUENCE, chain(
        layers.Dense(6, activation="relu"), layers.Permute((2, 1)), layers.Dense(5),
        layers.GlobalAveragePooling1D(), layers.Dense(12), layers.Reshape((3, 4)),
        layers.Dense(4), layers.Softmax(),
    )),
    "gated": (IMAGE, gated),
    "merged": (IMAGE, merged),
    "shuffled": (IMAGE, shuffled),
    # Only arrays of 1,024 weights or more are quantised for a dynamic range.
    "dynamic_range": ((3, 4, 12), chain(
        conv(10, 3, activation="relu"), layers.DepthwiseConv2D(3, 1, "same", 12),
        layers.Dense(9), layers.Flatten(), layers.Dense(10),
    )),
}  # fmt: skip


def export(name, shape, body):
    keras.utils.set_random_seed(0)
    source = keras.Input(shape, name="image")
    model, random = keras.Model(source, body(source)), np.random.default_rng(0)
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta"):
            weight.assign(random.normal(0, 0.2, weight.shape))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if name != "dynamic_range":
        samples = random.uniform(-2, 2, (8, 1, 1, *shape)).astype(np.float32)
        converter.representative_dataset = lambda: map(list, samples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    Path(__file__).with_name(f"{name}.tflite").write_bytes(converter.convert())


if __name__ == "__main__":
    for name, (shape, body) in MODELS.items():
        export(name, shape, body)
