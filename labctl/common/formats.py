"""Decodes the files that labctl has stored. Each format has a version, and a later release opens every earlier one."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from labctl.common.errors import InputError, LabError

T = TypeVar("T")


class StoredFormat(Struct, frozen=True):
    """The name and current version of one of labctl's JSON file formats.

    A later version may add fields that have defaults. Any other change needs a migration in `decode`.
    """

    name: str  # for messages, as in "not a readable run record"
    version: int
    key: str = "version"
    error: type[LabError] = InputError

    def decode(self, data: bytes, shape: type[T], source: object, cure: str = "") -> T:
        """Check the version of one JSON document, and decode it as `shape`.

        Error messages name the file as `source`, and end with `cure`, which tells the user how to carry on without it.
        """
        try:
            self.check(msgspec.json.decode(data, type=_head(self.key)).version, source, cure)
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.damaged(source, error, cure) from None

    def check(self, found: object, source: object, cure: str = "") -> None:
        """Raise an error unless `found` is a version of this format that this labctl can read."""
        if type(found) is not int or not 1 <= found <= self.version:
            raise self.error(
                f"{source} has format {found!r}, and this labctl reads a {self.name} up to format {self.version}. "
                + (f"Upgrade labctl. Or else: {cure}" if cure else "Upgrade labctl.")
            )

    def damaged(self, source: object, why: object, cure: str = "") -> LabError:
        """Return the error to raise for a file that cannot be decoded."""
        return self.error(f"{source} is damaged, or is not a readable {self.name} ({why}). {cure}".rstrip())


@cache
def _head(key: str) -> Any:
    return msgspec.defstruct("Head", [("version", int)], rename={"version": key})
