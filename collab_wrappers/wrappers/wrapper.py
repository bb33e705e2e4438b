"""The base class of the wrappers, which mixes in the adapter for the wrapped environment's API."""

import functools
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

from _pursuit.classes import is_instance_by_name
from _pursuit.protocols import HasTrajectorySource
from collab_wrappers.simulators.registry import create_simulator
from collab_wrappers.wrappers.adapters import GYMNASIUM_ADAPTERS, PETTINGZOO_ADAPTERS
from collab_wrappers.wrappers.hooks import WrapperHooks
from collab_wrappers.wrappers.layers import Env, iter_layers, unwrap_env
from collab_wrappers.wrappers.source import SourceOptions, ThirdPartySource, override_cast


@functools.cache
def _create_adapted_class(wrapper_class: type, adapter: type) -> type:
    namespace = {"__module__": wrapper_class.__module__, "_wrapper_class": wrapper_class}
    return type(wrapper_class.__name__, (wrapper_class, adapter), namespace)


def _construct_wrapper(wrapper_class: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return wrapper_class(*args, **kwargs)


class Wrapper(WrapperHooks):
    """The base class of the wrappers in this package.

    `__init__` changes the instance's class to a generated one, which inherits from the wrapper's
    class and then from the adapter for the API of `env`. So a subclass may define any constructor,
    and may override any method of that API and call it through `super()`.
    """

    _ADAPTERS: ClassVar[tuple[Any, ...]] = PETTINGZOO_ADAPTERS + GYMNASIUM_ADAPTERS
    _constructor_call: tuple[type, tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        wrapper_class = vars(cls).get("_wrapper_class", cls)  # `cls` may be a generated class.
        env: Any = args[0] if args else kwargs.get("env")
        if is_instance_by_name(env, "torchrl", "VmasWrapper"):
            # Wrap the VMAS environment inside. TorchRL's stays outermost, and gets new specs.
            kwargs.pop("env", None)
            env._env = wrapper_class(env._env, *args[1:], **kwargs)
            with create_simulator(unwrap_env(env._env)).preserve_state():  # Specs call `info`.
                env._make_specs(env._env)
            return env
        wrapper = super().__new__(cls)
        wrapper._constructor_call = wrapper_class, args, kwargs
        return wrapper

    def __init__(self, env: Env, **options: Unpack[SourceOptions]) -> None:
        self.__class__ = _create_adapted_class(self._constructor_call[0], self._find_adapter(env))
        super().__init__(env)  # type: ignore[call-arg]
        for name in options.keys() - SourceOptions.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no option {name!r}.")
        layers = (layer for layer in iter_layers(env) if isinstance(layer, HasTrajectorySource))
        if inner := next(layers, None):
            self.trajectory_source, self._owned_source = inner.trajectory_source, None
        else:
            self.trajectory_source = self._owned_source = ThirdPartySource(env, **options)
        self.controlled_names = inner.controlled_names if inner else ()
        self.info_layout = inner.info_layout if inner else self._DEFAULT_INFO_LAYOUT
        cast = (inner or self.trajectory_source).cast
        self.cast = override_cast(cast, options.get("team"), options.get("prey"))

    def _find_adapter(self, env: Env) -> type:
        if is_instance_by_name(env, "vmas", "Environment"):
            from collab_wrappers.wrappers.vmas_adapter import VmasAdapter

            return VmasAdapter
        for adapter in self._ADAPTERS:
            if isinstance(env, adapter.API):
                return adapter
        apis = ", ".join(adapter.API.__name__ for adapter in self._ADAPTERS)
        raise TypeError(f"{type(self).__name__} wraps one of {apis}, got {type(env).__name__}.")

    if TYPE_CHECKING:  # The adapter provides the rest of the API.

        def __getattr__(self, name: str) -> Any: ...

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle as a new wrapper, constructed from copies of the same arguments."""
        return _construct_wrapper, self._constructor_call
