"""An archive gives the rows that unpacking it would give."""

import io
import os
import shutil
import subprocess
import tarfile
import zipfile
import zlib
from unittest import mock

import inflate64
import pytest

from raysafe import DataError, SafeJSONDatasource
from tests.support.reading import jsonl, put, read, rows_of
from tests.unpack.test_archives import archive

ROWS = [{"id": n} for n in range(2000)]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_hard_links_and_members_of_one_name(tmp_path, mode):
    with tarfile.open(path := tmp_path / "a.tar", mode) as tar:
        for name, content in (("a.jsonl", [1]), ("b.jsonl", "./a.jsonl"), ("./a.jsonl", [2])):
            info, data = tarfile.TarInfo(name), b""
            if isinstance(content, str):
                info.type, info.linkname = tarfile.LNKTYPE, content
            else:
                info.size = len(data := jsonl({"id": n} for n in content))
            tar.addfile(info, io.BytesIO(data))
    found = read(path, 2, include_paths=True)
    assert found == [{"id": 1, "path": f"{path}/b.jsonl"}, {"id": 2, "path": f"{path}/a.jsonl"}]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip_members_of_one_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as members:
        for row in ROWS[:2]:
            members.writestr("a.jsonl", jsonl([row]))
    assert read(tmp_path / "a.zip") == ROWS[1:2]


@pytest.mark.skipif(not shutil.which("tar"), reason="needs tar")
@pytest.mark.parametrize("kind", ["gnu", "posix"])
def test_a_sparse_member(tmp_path, kind):
    with open(tmp_path / "a.jsonl", "wb") as file:
        file.write(jsonl(ROWS[:9]))
        file.seek(1 << 20, os.SEEK_CUR)
        file.write(b"\n" + jsonl(ROWS[9:]))
    command = ["tar", f"--format={kind}", "--sparse", "-cf", "a.tar", "a.jsonl"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert read(tmp_path / "a.tar", on_bad_lines="skip") == ROWS


def test_deflate64(tmp_path):
    text, deflater = jsonl(ROWS * 9), inflate64.Deflater()
    packed = deflater.deflate(text) + deflater.flush()
    for crc in (zlib.crc32(text), 0):
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as members:
            members.writestr("a.jsonl", packed)
            (info,) = members.infolist()
            info.compress_type, info.file_size, info.CRC = 9, len(text), crc
        if crc:
            assert read(path) == ROWS * 9
    with pytest.raises(DataError, match="checksum"):
        read(path)


def test_a_zips_directory_is_read_once(tmp_path):
    path = put(tmp_path, archive("zip", {f"{r['id']:04}.json": jsonl([r]) for r in ROWS}), "a.zip")
    with mock.patch.object(zipfile, "ZipFile", wraps=zipfile.ZipFile) as opened:
        assert rows_of(SafeJSONDatasource(path), 9) == ROWS
    assert opened.call_count == 1
