"""Recognising a structure by its name or code, however another program spelt it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ctcrf.boxes import bounding_box
from ctcrf.structures import BONE, METAL, TISSUE, Code, Structure
from ctcrf.volume import Volume

_SPELLINGS = {"l": "left", "lt": "left", "r": "right", "rt": "right", "rkid": "right kidney"}
_SPELLINGS |= {"lkid": "left kidney", "leftkidney": "left kidney", "rightkidney": "right kidney"}
_BONES = re.compile(
    "bones?|skeleton|skull|cranium|mandible|maxilla|tooth|teeth|hyoid|spine|vertebra[el]?|sacrum|coccyx|"
    "ribs?|sternum|clavic(le|ula)|scapula|humerus|radius|ulna|(meta)?(carp|tars)als?|phalanges|pelvis|hip|"
    "ilium|femur|patella|tibia|fibula|cortex|marrow|[ctls][0-9]{1,2}"
)
_METALS = re.compile("metal|implants?|prosthesis|screws?")
_PLACES = re.compile("left|right|upper|lower|cervical|thoracic|lumbar|column|body|hand|feet|[0-9]+")


class Segment(NamedTuple):
    """A named mask from a user's file.

    Attributes:
        name: What the user called it.
        codes: Its coded type and that type's modifier, as far as it has them.
        color: Red, green and blue, 0 to 255.
        mask: Its voxels, on any grid; None if it has none.
    """

    name: str
    codes: tuple[Code, ...]
    color: tuple[int, int, int]
    mask: Volume | None

    @classmethod
    def cut_out(
        cls, name: str, codes: tuple[Code, ...], color: tuple[int, int, int], layer: Volume, value: int = 0
    ) -> "Segment":
        """Take the voxels of `layer` that have `value`, or with 0 any value, and keep only their block."""
        mask = layer.array == value if value else layer.array != 0
        box = bounding_box(mask)
        return cls(name, codes, color, layer.crop(box).with_array(mask[box].copy()) if box else None)


def match_structure(name: str, codes: Sequence[Code], structures: Sequence[Structure]) -> Structure | None:
    """Return the one of `structures` that a segment's name, or failing that its type and modifier, denote.

    Case, punctuation and word order do not matter: "kidney_left" and "Kidney (L)" are the left kidney.
    Any single bone, such as "rib_left_4", counts as Bone.
    """
    values = [code.value for code in codes]
    coded = (
        s for s in structures if s.type != TISSUE and values == [c.value for c in (s.type, s.modifier) if c]
    )
    meaning = " ".join(code.meaning for code in codes if code.value != TISSUE.value)
    return _named(name, structures) or next(coded, None) or _named(meaning, structures)


def is_background(name: str) -> bool:
    """Say whether a segment's name marks it as painted background."""
    return _words(name) in (["background"], ["bg"])


def _named(name: str, structures: Sequence[Structure]) -> Structure | None:
    words = _words(name)
    for structure in structures:
        if name == structure.name or (words and words == _words(structure.name)):
            return structure
    parts = [word for word in words if not _PLACES.fullmatch(word)]
    others = [word for word in parts if not _BONES.fullmatch(word)]
    whole = (
        METAL if others and all(map(_METALS.fullmatch, others)) else BONE if parts and not others else None
    )
    return whole if whole in structures else None


def _words(name: str) -> list[str]:
    joined = re.sub(r"gall[\W_]+bladder", "gallbladder", name.casefold())
    return sorted(" ".join(_SPELLINGS.get(word, word) for word in re.findall(r"[^\W_]+", joined)).split())
