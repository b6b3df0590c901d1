import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

SOUND = np.array([[-1, 0.5], [0.25, 0.875], [0, -0.5]])


@pytest.mark.parametrize("container", [("WAV", "FILE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_the_coding_and_tags_are_kept_and_overshoot_is_clipped(tmp_path, rewrite, container, subtype):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 8000, 2, subtype, container[1], container[0]) as file:
        file.title = "Bird"
        file.write(SOUND)
    with soundfile.SoundFile(rewrite(tmp_path / "a.wav", 0.25)) as new:
        assert (new.format, new.endian, new.subtype, new.samplerate) == (*container, subtype, 8000)
        assert new.copy_metadata() == {"title": "Bird", "software": "cosparse test"}
        expected = SOUND + 0.25 if subtype == "FLOAT" else np.minimum(SOUND + 0.25, 1)
        np.testing.assert_allclose(new.read(), expected, atol=2**-7)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_another_dtype_keeps_the_loudness_and_the_recorders_chunks(tmp_path, rewrite, dtype):
    soundfile.write(path := tmp_path / "a.wav", SOUND, 8000)
    whole = path.read_bytes() + (chunk := b"iXML\4\0\0\0<a/>")
    path.write_bytes(whole[:4] + (len(whole) - 8).to_bytes(4, "little") + whole[8:])
    new = rewrite(path, 0, dtype=dtype)
    assert_array_equal(soundfile.read(new)[0], SOUND)
    assert chunk in new.read_bytes()


def test_an_interrupted_recording_keeps_what_it_has(tmp_path, rewrite):
    soundfile.write(path := tmp_path / "a.wav", SOUND, 8000)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.warns(UserWarning, match="ends before its header says"):
        assert_array_equal(soundfile.read(rewrite(path, 0))[0], SOUND[:2])


def test_an_ambisonic_recording_stays_one(tmp_path, rewrite):
    soundfile.write(path := tmp_path / "a.wav", np.tile(SOUND, 2), 8000, format="WAVEX")
    b_format = bytes.fromhex("2107d3118644c8c1ca000000")
    path.write_bytes(path.read_bytes().replace(bytes.fromhex("00001000800000aa00389b71"), b_format))
    assert b"\1\0\0\0" + b_format in rewrite(path, 0).read_bytes()
    new = rewrite(path, 0, dtype="float32")
    assert b"\3\0\0\0" + b_format in new.read_bytes()
    assert_array_equal(soundfile.read(new)[0], np.tile(SOUND, 2))
