"""The base of every group of settings. Each component declares its own group beside its code."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def listed(value: Item | list[Item] | tuple[Item, ...]) -> list[Item]:
    """A setting that takes one value or several."""
    return list(value) if isinstance(value, list | tuple) else [value]
