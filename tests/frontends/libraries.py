"""Gives PyTorch and JAX one face, so that each behaviour is tested once for both."""

import importlib

import numpy as np
import pytest
from ml_dtypes import bfloat16

PUT = {"spot": 100.0, "strike": 105.0, "expiry": 0.8, "rate": 0.05, "dividend_yield": 0.02}
PUT |= {"volatility": 0.25}
OF_PAIRS = ("vecdot", "average", "covariance", "correlation")
BACKENDS = {"cpu": None, "cuda": "cuda"}
"""What runs each kind of array. A variance has the same bits only on the same backend."""


class Torch:
    name = "torch"

    def __init__(self, kind):
        self.xp = torch = pytest.importorskip("torch")
        if kind == "cuda" and not torch.cuda.is_available():
            pytest.skip("PyTorch has no GPU here")
        self.ek = importlib.import_module("equikern.torch")
        self.device = torch.empty(0, device=kind).device
        self.default_device, self.backend = torch.device("cpu"), BACKENDS[kind]

    def array(self, values, dtype=None):
        values = np.array(values, dtype)
        if values.dtype == bfloat16:
            return self.array(values.view("i2")).view(self.xp.bfloat16)
        return self.xp.from_numpy(values).to(self.device)

    def numpy(self, array, device=None):
        assert isinstance(array, self.xp.Tensor)
        assert array.device == (device or self.device)
        if array.dtype == self.xp.bfloat16:
            return self.numpy(array.detach().view(self.xp.int16), device).view(bfloat16)
        return array.numpy(force=True)

    def grad(self, function):
        """Return the function that gives the gradients in all of the arguments."""

        def gradients(*arrays):
            leaves = [each.detach().requires_grad_() for each in arrays]
            return self.xp.autograd.grad(function(*leaves), leaves)

        return gradients

    def compile(self, function):
        self.xp.compiler.reset()
        return self.xp.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")

    def vmap(self, function, axes=0):
        return self.xp.vmap(function, axes)

    def jacfwd(self, function):
        return self.xp.func.jacfwd(function)

    def jacrev(self, function):
        return self.xp.func.jacrev(function)

    def constant(self, array):
        return array.detach()


class Jax:
    name = "jax"

    def __init__(self, kind):
        self.jax = jax = pytest.importorskip("jax")
        try:
            self.device = jax.devices(kind)[0]
        except RuntimeError:
            pytest.skip("JAX has no GPU here")
        self.default_device, self.backend = self.device, BACKENDS[kind]
        self.xp, self.ek = jax.numpy, importlib.import_module("equikern.jax")
        self.compile, self.vmap = jax.jit, jax.vmap
        self.jacfwd, self.jacrev, self.constant = jax.jacfwd, jax.jacrev, jax.lax.stop_gradient

    def array(self, values, dtype=None):
        return self.jax.device_put(np.array(values, dtype), self.device)

    def numpy(self, array, device=None):
        assert isinstance(array, self.jax.Array)
        assert array.devices() == {device or self.device}
        return np.asarray(array)

    def grad(self, function):
        return lambda *arrays: self.jax.grad(function, tuple(range(len(arrays))))(*arrays)


def call(module, name, *arrays, **keywords):
    """Call a reduction of one array or two, of which the second may be the weights."""
    if name == "average":
        return module.average(arrays[0], weights=arrays[1], **keywords)
    return getattr(module, name)(*arrays, **keywords)


def slope(function, at, step):
    """Return a derivative by a central difference of the fourth order."""
    near, far = (function(at + k * step) - function(at - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)
