import io
import pickle
import zipfile

import numpy as np
import pytest

from ctcrf import InputError
from ctcrf.archive import open_archive, save_archive
from ctcrf.files import replacing


@pytest.fixture
def stored(tmp_path):
    save_archive(tmp_path / "a", "toy model", 2, {"size": 3}, {"part/weights": np.arange(300.0)})
    return tmp_path / "a"


def read(path, kind="toy model", version=2):
    with open_archive(path, kind, version) as (header, arrays):
        return header["size"], arrays["part/weights"].tolist()


def test_a_later_release_reads_it_and_an_earlier_one_says_so(stored):
    assert read(stored, version=3) == (3, list(range(300)))
    with pytest.raises(InputError, match="newer format"):
        read(stored, version=1)
    with pytest.raises(InputError, match="wrong kind: toy model"):
        read(stored, kind="toy session")


def test_a_damaged_byte_is_refused_or_harmless(stored):
    content = stored.read_bytes()
    refused = 0
    for place in range(0, len(content), 3):
        stored.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert read(stored) == (3, list(range(300)))
        except InputError:
            refused += 1
    assert refused > len(content) / 6


def test_a_pickle_inside_is_not_run(stored, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "|O", "fortran_order": False, "shape": ()})
    pickle.dump(Payload(), member)
    with zipfile.ZipFile(stored, "a") as file:
        file.writestr("extra.npy", member.getvalue())
    with pytest.raises(InputError, match="damaged"):
        read(stored)
    assert not (tmp_path / "ran").exists()


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(stored):
    before = stored.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(stored) as scratch:
        scratch.write_bytes(b"half")
        raise KeyboardInterrupt
    assert list(stored.parent.iterdir()) == [stored]
    assert stored.read_bytes() == before
