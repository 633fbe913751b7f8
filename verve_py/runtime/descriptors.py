"""The decorator for `load`, which a caller could mistake for a method that modifies an instance."""

from typing import TYPE_CHECKING, NoReturn

__all__ = ["class_only_method"]

if TYPE_CHECKING:
    from builtins import classmethod as class_only_method
else:

    class class_only_method(classmethod):  # noqa: N801
        """A class method that raises TypeError when it is called on an instance."""

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return super().__get__(None, owner)

            def raise_type_error(*arguments: object, **keywords: object) -> NoReturn:
                raise TypeError(
                    f"{self.__name__} returns a new {type(instance).__name__} and cannot modify "
                    "an existing instance. Assign the result of verve.load(path) instead."
                )

            return raise_type_error
