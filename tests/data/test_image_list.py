import unicodedata
from pathlib import PureWindowsPath

import pytest

from ouda_core import UserError
from ouda_plugins.datasets.folder import Folder
from ouda_plugins.datasets.image_list import ImageList, _file

NAMES = ["web/mug/a 1.jpg", "web/größe x/b.JPG"]
CLEAN = "web/mug/a 1.jpg 0\nweb/größe x/b.JPG 1\n"
CSV = "web/mug/a 1.jpg,mug\nweb/größe x/b.JPG,größe x\n"


@pytest.fixture
def read(tree):
    root = tree(*NAMES)

    def write_and_read(text, name="list.txt", **options):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        assert ImageList.recognises(root / name)
        return ImageList(path=root / name, **options).read()

    return write_and_read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", CLEAN),
        ("a.txt", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.txt", "\n\n  " + CLEAN.replace("\n", " \n\n\t")),
        ("a.txt", CLEAN.replace(" 0", "\t0").replace(" 1\n", "   1")),
        ("a.txt", CLEAN.replace("web/", "./web//")),
        ("a.txt", CLEAN.replace("/", "\\")),
        ("a.txt", "# made from a.jpg\n" + CLEAN),
        ("a.txt", '"web/mug/a 1.jpg" mug\nweb/größe x/b.JPG größe x\n'),
        ("a.txt", CSV),
        ("lists/a.txt", CLEAN),
        ("a.csv", CSV),
        ("a.csv", "\ufeffPath;Class\r\n" + CSV.replace(",", ";") + ";\r\n"),
        ("a.csv", "Photos of May,\n\nfile,species\n" + CSV),
        ("a.csv", ',label,path,width\n0,0.0,"web/mug/a 1.jpg",6\n1,1.0,web/größe x/b.JPG,6\n'),
        ("a.tsv", "path\tclass\n" + CSV.replace(",", "\t")),
    ],
)
def test_forms_give_the_same_data(read, tmp_path, class_names, name, text):
    samples = read(text, name)
    assert (samples.names, class_names(samples)) == (NAMES, ["mug", "größe x"])
    assert samples.inputs == [tmp_path / name for name in NAMES]


def test_paths_as_macos_spells_them(read):
    assert all(file.is_file() for file in read(unicodedata.normalize("NFD", CLEAN)).inputs)


@pytest.mark.parametrize(("name", "header"), [("a.txt", ""), ("a.csv", ""), ("a.csv", "path\n")])
def test_paths_alone_are_unlabelled(read, name, header):
    samples = read(header + "\n".join(NAMES), name)
    assert (samples.names, samples.labels) == (NAMES, None)


def test_absolute_paths(read, tmp_path):
    assert read(CLEAN.replace("web/", f"{tmp_path}/web/")).names == ["mug/a 1.jpg", "größe x/b.JPG"]


@pytest.mark.parametrize(
    "prefix", ["/data/office/", "D:\\data\\", "\\\\nas\\data\\", "\\\\?\\D:\\data\\", "../../data/"]
)
@pytest.mark.parametrize("root", [".", "web"])
def test_paths_of_another_machine(read, tmp_path, prefix, root):
    text = CLEAN.replace("web/", prefix + "web/")
    assert read(text, root=tmp_path / root).inputs == [tmp_path / name for name in NAMES]
    with pytest.raises(UserError, match=r"line 1: there is no image .*data.*/web/mug/a 1\.jpg.*root"):
        read(text)


def test_label_numbers_in_another_order_than_the_folders(read, tmp_path, fitted):
    folder, listed = Folder(path=tmp_path / "web").read(), read(CLEAN)
    assert folder.classes == ["größe x", "mug"]
    assert fitted(folder, listed).labels.tolist() == [1, 0]
    assert fitted(listed, read("web/mug/a 1.jpg 1\nweb/größe x/b.JPG 0")).labels.tolist() == [1, 0]


def test_numbers_that_no_folder_names_are_never_matched_by_position(read, tree, fitted):
    folder = Folder(path=tree("flat/1.jpg", "flat/2.jpg") / "web").read()
    text = "flat/1.jpg 0\nflat/2.jpg 1"
    with pytest.raises(UserError, match="shares no class"):
        fitted(folder, read(text))
    assert fitted(folder, read(text, classes=["mug", "größe x"])).labels.tolist() == [1, 0]
    assert fitted(read(CLEAN, folder_names=False), read(text)).labels.tolist() == [0, 1]


def test_a_missing_image_is_named_or_skipped(read):
    text = CLEAN + "\nweb/mug/gone.jpg 0"
    with pytest.raises(UserError, match=r"line 4: there is no image .*gone\.jpg.*skip_unreadable"):
        read(text)
    samples = read(text, skip_unreadable=True)
    assert samples.names == NAMES
    assert "Skipped 1 of 3" in samples.notes[-1]


def test_the_label_column_can_be_named(read, class_names):
    text = "path,colour,size\nweb/mug/a 1.jpg,red,big"
    with pytest.raises(UserError, match=r"`colour`, `size`.*label: COLUMN"):
        read(text, "a.csv")
    assert class_names(read(text, "a.csv", label="size")) == ["big"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no images"),
        (CLEAN + "web/mug/a 0", "line 3: `web/mug/a 0` holds no path"),
        ("web/mug/a.jgp 0\n" + CLEAN, "line 1: .* holds no path"),
        ("web/mug/a 1.jpg 3 4", "line 1: `3 4` is several numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
    ],
)
def test_messages(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(("domain", "count"), [("amazon", 2817), ("dslr", 498), ("webcam", 795)])
def test_the_fields_lists_agree_with_the_folders(real_data, fitted, domain, count):
    folder = Folder(path=real_data / "office31" / domain).read()
    path = real_data / "lists" / f"{domain}_list.txt"
    listed = fitted(folder, ImageList(path=path, root=real_data / "office31").read())
    assert len(listed) == count
    assert dict(zip(listed.inputs, listed.labels, strict=True)) == dict(
        zip(folder.inputs, folder.labels, strict=True)
    )


@pytest.mark.parametrize("start", ["D:\\data\\", "d:/data/", "\\\\nas\\share\\", "\\\\?\\D:\\"])
def test_windows_gets_its_absolute_paths_whole(read, monkeypatch, start):
    monkeypatch.setattr("os.path.isfile", lambda file: True)
    monkeypatch.setattr(
        "ouda_plugins.datasets.image_list._file", lambda *place: _file(PureWindowsPath("C:/"), *place[1:])
    )
    monkeypatch.setattr("ouda_plugins.datasets.image_list.image_samples", lambda *given, **_: given[:2])
    files, names = read(f"{start}mug\\a.jpg 0\n{start}pen\\b.jpg 1")
    assert (files, names) == ([PureWindowsPath(start, name) for name in names], ["mug/a.jpg", "pen/b.jpg"])


@pytest.mark.parametrize("label", ["", " NA", " null"])
def test_an_image_may_lack_its_label(read, class_names, label):
    samples = read(CLEAN + "web/mug/a 1.jpg" + label)
    assert class_names(samples) == ["mug", "größe x", None]
    assert "line 3" in samples.notes[0]


def test_an_open_quote_does_not_swallow_images(read):
    with pytest.raises(UserError, match="line 2: a quote is left open"):
        read(CSV.replace(",größe", ',"größe') + CSV, "a.csv")
