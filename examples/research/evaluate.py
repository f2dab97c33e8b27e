"""Prints the model's validation loss on scikit-learn's digits. With --holdout: its loss on images set aside."""

import os
import sys

import numpy as np
from model import train
from sklearn.datasets import load_digits

images, labels = load_digits(return_X_y=True)
holdout, rest = np.split(np.random.default_rng(0).permutation(len(labels)), [400])

# The seed draws the split, the first weights and the batches. Both sides of a pair get the same one.
rng = np.random.default_rng(int(os.environ.get("KEEPLOOP_SEED", "0")))
validation, training = np.split(rng.permutation(rest), [500])
scored = holdout if "--holdout" in sys.argv else validation

probabilities = train(images[training], labels[training], rng)(images[scored])
if probabilities.min() < 0 or not np.allclose(probabilities.sum(axis=1), 1):
    sys.exit("The model must return probabilities.")
print(f"{-np.log(probabilities[np.arange(len(scored)), labels[scored]]).mean():.5f}")
