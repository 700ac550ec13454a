"""What the label values mean: names, colours and SNOMED CT codes."""

from dataclasses import dataclass
from typing import NamedTuple


class Code(NamedTuple):
    """A SNOMED CT concept."""

    value: str
    meaning: str


TISSUE = Code("85756007", "Tissue")
ANATOMY = Code("123037004", "Anatomical Structure")
OBJECT = Code("260787004", "Physical object")


@dataclass(frozen=True)
class Structure:
    """One label value. A structure that the user defines is coded as plain tissue."""

    label: int
    name: str
    color: tuple[int, int, int]
    category: Code = TISSUE
    type: Code = TISSUE
    modifier: Code | None = None

    @property
    def terminology(self) -> str:
        """The codes in the form that Slicer stores on a segment."""
        codes = (self.category, self.type, self.modifier)
        fields = [f"SCT^{code.value}^{code.meaning}" if code else "^^" for code in codes]
        context = "Segmentation category and type - 3D Slicer General Anatomy list"
        return "~".join([context, *fields, "Anatomic codes - DICOM master list", "^^", "^^"])


BONE = Structure(1, "Bone", (241, 214, 145), TISSUE, Code("272673000", "Bone"))
METAL = Structure(2, "Metal", (90, 200, 250), OBJECT, Code("19227008", "Foreign body"))
CORTEX = Structure(1, "Cortex", BONE.color, TISSUE, BONE.type)
MARROW = Structure(3, "Marrow", (200, 90, 80), TISSUE, Code("14016003", "Bone marrow"))
BONE_STRUCTURES = (BONE, METAL)
CORTEX_STRUCTURES = (CORTEX, METAL, MARROW)

_KIDNEY = Code("64033007", "Kidney")
ORGAN_STRUCTURES = (
    Structure(1, "Liver", (221, 130, 101), ANATOMY, Code("10200004", "Liver")),
    Structure(2, "Right kidney", (185, 102, 83), ANATOMY, _KIDNEY, Code("24028007", "Right")),
    Structure(3, "Left kidney", (185, 102, 83), ANATOMY, _KIDNEY, Code("7771000", "Left")),
    Structure(4, "Gallbladder", (139, 150, 98), ANATOMY, Code("28231008", "Gallbladder")),
    Structure(5, "Spleen", (157, 108, 162), ANATOMY, Code("78961009", "Spleen")),
)

PAINTED_BACKGROUND = 255
"""In a user's labels: known to be no structure, where 0 may mean unknown."""
