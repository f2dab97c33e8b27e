"""A small neural network for 8x8 images of digits."""

import numpy as np

HIDDEN, EPOCHS, BATCH, RATE = 32, 20, 32, 0.01


def softmax(logits):
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def train(images, labels, rng):
    """Returns a function from images (n x 64, ink from 0 to 16) to probabilities (n x 10)."""
    w1, b1 = rng.normal(0, 0.1, (64, HIDDEN)), np.zeros(HIDDEN)
    w2, b2 = rng.normal(0, 0.1, (HIDDEN, 10)), np.zeros(10)
    wanted = np.eye(10)[labels]
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            x = images[batch]
            hidden = np.tanh(x @ w1 + b1)
            error = (softmax(hidden @ w2 + b2) - wanted[batch]) / len(batch)
            back = error @ w2.T * (1 - hidden**2)
            gradients = (x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0))
            for weights, gradient in zip((w1, b1, w2, b2), gradients, strict=True):
                weights -= RATE * gradient
    return lambda x: softmax(np.tanh(x @ w1 + b1) @ w2 + b2)
