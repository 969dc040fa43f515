import bz2
import gzip
import lzma
import pickle
import random
import tarfile
import zipfile

import pytest

from harness.cases import archives, compression, members
from harness.errors import InputError
from tests.cases.samples import SCRIPT, labels, listed, lists, load, pack, zip_test

KINDS = ["folder", "a.zip", "a.tar"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", ["../outside.bin", "sub/../../outside.bin", "..\\outside.bin", "{}/outside.bin"])
def test_load_model_cannot_leave_its_folder(tmp_path, kind, model):
    (tmp_path / "outside.bin").write_bytes(zip_test()["t.bin"])
    script = SCRIPT.replace("t.bin", f'"{model.format(tmp_path)}"')
    (recipe,) = listed(pack(tmp_path / kind, zip_test(script)))
    with pytest.raises(InputError, match="leaves the script's folder"):
        recipe.load()


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_member_cannot_leave_the_archive(tmp_path, kind):
    with pytest.raises(InputError, match="leaves the archive's folder"):
        listed(pack(tmp_path / kind, zip_test() | {"../escaped": "x"}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_manifest_line_cannot_leave_its_folder(tmp_path, kind):
    with pytest.raises(InputError, match=r"manifest.txt:2: '../t' leaves"):
        listed(pack(tmp_path / kind, zip_test() | {"manifest.txt": "t\n../t"}))


def test_links_out_of_a_test_are_not_followed(tmp_path):
    files = zip_test()
    outside = tmp_path / "outside.bin"
    outside.write_bytes(files.pop("t.bin"))
    folder, zipped, tarred = (pack(tmp_path / kind, files) for kind in KINDS)
    (folder / "t.bin").symlink_to(outside)
    with tarfile.open(tarred, "a") as archive:
        archive.add(folder / "t.bin", "t.bin")
    with zipfile.ZipFile(zipped, "a") as archive:
        link = zipfile.ZipInfo("t.bin")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(outside))
    for path in (folder, zipped, tarred):
        with pytest.raises(InputError, match=r"not a plain file inside|a link"):
            load(path)


def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "ANY_RATIO_BYTES", 1 << 20)
    with pytest.raises(InputError, match="100 times its packed size"):
        load(pack(tmp_path / "a.zip", zip_test(SCRIPT + " " * (2 << 20))))


@pytest.mark.parametrize("kind", KINDS)
def test_a_member_past_the_limit_is_refused(tmp_path, kind):
    path = pack(tmp_path / kind, zip_test())
    with pytest.raises(InputError, match="larger than the limit"):
        (archives.Folder if path.is_dir() else archives.open_archive)(path).read("t.bin", 10)


def compressed(path, files, module=gzip):
    plain = pack(path.with_name(".plain.tar"), files)
    path.write_bytes(module.compress(plain.read_bytes()))
    return path


@pytest.mark.parametrize(
    ("name", "module"), [("a.tar.gz", gzip), ("A.TGZ", gzip), ("a.tar.bz2", bz2), ("a.Tar.XZ", lzma), ("a", gzip)]
)
def test_a_compressed_tar_is_read_by_itself_and_in_a_folder(tmp_path, name, module):
    path = compressed(tmp_path / name, zip_test(), module)
    for given in (path, tmp_path):
        (recipe,) = pickle.loads(pickle.dumps(listed(given)))
        assert (recipe.origin, lists(recipe.load().invocations[0].inputs)[0]) == (str(path), [1, 2])


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_tar_that_is_cut_short_is_refused(tmp_path, module):
    path = compressed(tmp_path / "a.tgz", zip_test(), module)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match=r"a\.tgz: the archive is cut short or corrupt"):
        listed(tmp_path)


def test_a_compressed_bomb_is_refused_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "ANY_RATIO_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match="100 times its packed size"):
        listed(compressed(tmp_path / "a.tgz", {"zeros": bytes(4 << 20)}))
    assert not list(tmp_path.glob("nnapi-harness-*"))


def test_aosps_manifest_finds_its_tests_in_a_compressed_tar(tmp_path):
    compressed(tmp_path / "models.tar.gz", {f"models/{name}": data for name, data in zip_test().items()})
    assert load(pack(tmp_path, {"test_manifest.txt": "t"})).label == "t"


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("more.7z", b"", "kind of archive is not read"),
        ("more.TAR.ZST", b"", "kind of archive is not read"),
        ("more", b"Rar!\x1a\x07\0", "kind of archive is not read"),
        ("more.tar.gz", b"<html>", "cut short or corrupt"),
        ("m.tflite.gz", gzip.compress(zip_test()["t.bin"]), "compressed, but not a tar"),
    ],
    ids=range(5),
)
def test_a_file_that_may_hold_tests_and_cannot_be_read_stops_the_folder(tmp_path, name, content, error):
    with pytest.raises(InputError, match=f"{name}: .*{error}"):
        listed(pack(tmp_path, {"m.tflite": zip_test()["t.bin"], name: content}))


def test_a_compressed_log_does_not_stop_the_folder(tmp_path):
    assert labels(pack(tmp_path, {"m.tflite": zip_test()["t.bin"], "log.gz": gzip.compress(b"log")})) == ["m.tflite"]


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("name", ["more.zip", "more.tar.gz", "m.tflite", "m.bin"])
def test_an_archive_or_a_model_inside_an_archive_is_refused(tmp_path, kind, name):
    files = {f"top/{each}": data for each, data in zip_test().items()}
    with pytest.raises(InputError, match=f"it holds {name}, .* Unpack it"):
        listed(pack(tmp_path / kind, files | {name: files["top/t.bin"]}))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_tests_outside_the_folder_of_an_archives_manifest_are_run(tmp_path, kind):
    files = {f"top/{name}": data for name, data in zip_test().items()}
    others = {"u_tests.txt": SCRIPT.replace("t.bin", "m.tflite"), "m.tflite": files["top/t.bin"]}
    assert labels(pack(tmp_path / kind, files | others)) == ["t", "u"]


def test_a_link_to_a_folder_is_followed_once(tmp_path):
    pack(tmp_path, {"in/v2/a.tflite": "", "elsewhere/b.tflite": ""})
    links = {"in/more": "elsewhere", "in/latest": "in/v2", "in/up": ".", "elsewhere/loop": "elsewhere"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert labels(tmp_path / "in") == ["more/b.tflite", "v2/a.tflite"]


def test_a_link_that_leads_nowhere_stops_the_folder(tmp_path):
    (pack(tmp_path, {"a.tflite": ""}) / "more").symlink_to("unmounted")
    with pytest.raises(InputError, match="more: No such file"):
        listed(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("limit", "unit"), [("members.MAX_MEMBERS", "(members|files)"), ("manifest.MAX_CASES", "cases")]
)
def test_too_many_files_or_cases_are_refused(tmp_path, monkeypatch, kind, limit, unit):
    path = pack(tmp_path / kind, {f"{name}_tests.txt": SCRIPT for name in "abc"})
    monkeypatch.setattr(f"harness.cases.{limit}", 3)
    assert len(listed(path)) == 3
    monkeypatch.setattr(f"harness.cases.{limit}", 2)
    with pytest.raises(InputError, match=f"{kind}: more than the limit of 2 {unit}"):
        listed(path)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_recipe_loads_without_the_archives_index(tmp_path, kind, monkeypatch):
    pickled = pickle.dumps(listed(pack(tmp_path / kind, zip_test())))
    monkeypatch.delattr(archives, "open_archive")
    monkeypatch.delattr(zipfile, "ZipFile")
    assert lists(pickle.loads(pickled)[0].load().invocations[0].inputs)[0] == [1, 2]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_recipe_follows_an_archive_that_has_changed(tmp_path, kind):
    (recipe,) = listed(pack(tmp_path / kind, zip_test()))
    pack(tmp_path / f"new{kind}", {"first": "x"} | zip_test(SCRIPT.replace("1,2", "5,6"))).replace(tmp_path / kind)
    assert lists(recipe.load().invocations[0].inputs)[0] == [5, 6]


@pytest.mark.parametrize("kind", KINDS)
def test_a_script_may_load_a_model_of_another_name(tmp_path, kind):
    files = zip_test(SCRIPT.replace("t.bin", "shared/m.bin"))
    files["shared/m.bin"], files["t.bin"] = files["t.bin"], "not this one"
    assert load(pack(tmp_path / kind, files)).flatbuffer == files["shared/m.bin"]


@pytest.mark.parametrize("tail", [b"", b"u.bin\0", b"x" * 2048], ids=["cut", "cut in a header", "overwritten"])
def test_a_tar_that_lost_its_later_tests_does_not_pass_for_a_smaller_one(tmp_path, tail):
    test = zip_test()
    path = pack(tmp_path / "a.tar", {name + end: test["t" + end] for name in "tu" for end in (".bin", "_tests.txt")})
    with tarfile.open(path) as archive:
        end = archive.getmember("u.bin").offset
    path.write_bytes(path.read_bytes()[:end] + tail)
    with pytest.raises(InputError, match="cut short or corrupt"):
        listed(path)


def test_two_tars_in_one_file_do_not_pass_for_the_first(tmp_path):
    path = pack(tmp_path / "a.tar", zip_test())
    whole = path.read_bytes()
    path.write_bytes(whole + b"a signature")
    assert labels(path) == ["t"]
    path.write_bytes(whole * 2)
    with pytest.raises(InputError, match="files after its end marker"):
        listed(path)


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_header_past_the_limit_is_refused(tmp_path, form):
    with tarfile.open(tmp_path / "a.tar", "w", format=form) as archive:
        archive.addfile(tarfile.TarInfo("x" * (members.MAX_HEADER_BYTES + 1)))
    with pytest.raises(InputError, match=r"a\.tar: a member's header is past the limit of 64 KiB"):
        listed(tmp_path / "a.tar")


@pytest.mark.parametrize("offset", [32, 50], ids=["comment length", "name"])
def test_a_zip_whose_index_hides_a_test_does_not_pass_for_a_smaller_one(tmp_path, offset):
    path = pack(tmp_path / "a.zip", {f"{name}_tests.txt": SCRIPT for name in "tu"})
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\1\2") + offset] = 255
    path.write_bytes(data)
    with pytest.raises(InputError, match="cut short or corrupt"):
        listed(path)


def test_a_folder_gives_its_archives_whatever_the_case_of_their_endings(tmp_path):
    pack(tmp_path / "a.zip", zip_test()).rename(tmp_path / "A.ZIP")
    assert labels(tmp_path) == ["t"]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_damaged_archive_is_read_or_refused(tmp_path, kind):
    whole = pack(tmp_path / kind, zip_test()).read_bytes().rstrip(b"\0")
    draw, refused = random.Random(0), 0
    for number in range(200):
        damaged = bytearray(whole[: draw.randrange(len(whole))] if number % 4 == 0 else whole + b"\0" * 2048)
        for _ in range(3 * bool(damaged)):
            damaged[draw.randrange(min(len(whole), len(damaged)))] = draw.randrange(256)
        (path := tmp_path / f"{number}{kind}").write_bytes(damaged)
        try:
            assert all(recipe.load().invocations for recipe in listed(path))
        except InputError:
            refused += 1
    assert refused > 50


def test_an_archive_may_wrap_its_tests_in_a_folder(tmp_path):
    path = pack(tmp_path / "a.tar", {f"./top/{name}": data for name, data in zip_test().items()})
    assert (labels(path), len(load(path).invocations)) == (["t"], 1)
