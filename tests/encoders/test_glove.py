import pytest

from whenabouts.core.errors import InputError
from whenabouts.encoders.text import text_encoder


def encoded(tmp_path, content, *sentences):
    (tmp_path / "glove.txt").write_bytes(content.encode())
    return [vectors.tolist() for vectors in text_encoder(str(tmp_path / "glove.txt")).encode(list(sentences))]


@pytest.mark.parametrize("head", ["", "\ufeff", "4 2\r\n"])
def test_words_are_looked_up_and_averaged(head, tmp_path, caplog):
    content = head + "the 1 0\r\ndoor handle 9 9\r\ndoor 0 2\r\ncafé 4 4\r\n\r\n"
    assert encoded(tmp_path, content, "The zzz door.", "zzz", "Café") == [
        [[0.5, 1], [1, 0], [0, 2]],
        [[0, 0], [0, 0]],
        [[4, 4], [4, 4]],
    ]
    assert "lacks 1 words, which are left out: zzz" in caplog.text


@pytest.mark.parametrize(("content", "message"), [("the 1 0\ndoor 1", "line 2"), ("a b c", "line 1"), ("", "no word")])
def test_a_damaged_file_is_named(content, message, tmp_path):
    with pytest.raises(InputError, match=f"glove.txt.*{message}"):
        encoded(tmp_path, content, "the door")
