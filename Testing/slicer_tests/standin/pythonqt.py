"""PySide6 objects made to behave as PythonQt's do, and to refuse what PythonQt refuses or ignores."""

import inspect
import sys

import shiboken6
from PySide6 import QtCore

PROXIES = {}
"""One proxy per object, which also keeps the object alive."""


def wrap(value):
    if isinstance(value, shiboken6.Shiboken.Object):
        return PROXIES.setdefault(id(value), Proxy(value))
    return tuple(map(wrap, value)) if isinstance(value, list) else value


def unwrap(value):
    return vars(value)["real"] if isinstance(value, Proxy) else value


def strict(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"PythonQt takes no keyword arguments: {keywords}")
        return wrap(function(*map(unwrap, arguments)))

    return call


def _capacity(slot):
    """PythonQt gives a slot as many of the signal's arguments as it can take, optional ones included."""
    if not (inspect.isfunction(slot) or inspect.ismethod(slot)):
        return None
    kinds = [parameter.kind for parameter in inspect.signature(slot).parameters.values()]
    return None if inspect.Parameter.VAR_POSITIONAL in kinds else len(kinds)


class Proxy:
    """Qt properties are attributes and hide methods. Imitations list their own in PROPERTIES and SIGNALS."""

    def __init__(self, real):
        vars(self)["real"] = real

    def _property(self, name):
        meta = self.real.metaObject() if isinstance(self.real, QtCore.QObject) else None
        index = meta.indexOfProperty(name) if meta else -1
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if name in getattr(self.real, "PROPERTIES", ()):
            return wrap(getattr(self.real, name))
        if self._property(name):
            return wrap(self.real.property(name))
        member = getattr(self.real, name)
        if name.startswith("_") or not callable(member) or isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"{type(self.real).__name__}.{name} is not imitated")
        return strict(member)

    def __setattr__(self, name, value):
        if name in getattr(self.real, "PROPERTIES", ()):
            setattr(self.real, name, value)
        elif not (found := self._property(name)) or not found.isWritable():
            raise AttributeError(f"{type(self.real).__name__} has no writable property {name}")
        elif not self.real.setProperty(name, unwrap(value)):
            raise TypeError(f"{value!r} does not fit the property {name}")

    def connect(self, signature, slot):
        name, _, types = signature.removesuffix(")").partition("(")
        known = signature in getattr(self.real, "SIGNALS", ())
        if not known and self.real.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self.real).__name__} has no signal {signature}")
        count = len(types.split(",")) if types else 0

        def deliver(*arguments):
            try:
                slot(*map(wrap, arguments[:count][: _capacity(slot)]))
            except Exception:
                sys.excepthook(*sys.exc_info())

        getattr(self.real, name).connect(deliver)


class Class:
    """A class: call it to make a proxy, and read its enums and static functions flat."""

    def __init__(self, real):
        self.real = real

    def __call__(self, *arguments, **keywords):
        return strict(self.real)(*arguments, **keywords)

    def __getattr__(self, name):
        member = getattr(self.real, name)
        return strict(member) if callable(member) else member
