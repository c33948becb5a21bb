import pytest

from ouda_core import UserError
from ouda_plugins.datasets.folder import Folder


@pytest.mark.parametrize("prefix", ["", "images/", "webcam/images/"])
def test_layouts_give_the_same_data(tree, prefix):
    names = ["c2/b.JPG", "c2/more/a.png", "c10/a.jpg"]
    root = tree(*(prefix + name for name in names))
    samples = Folder(path=root).read()
    assert (samples.names, samples.classes, samples.labels.tolist()) == (names, ["c2", "c10"], [0, 0, 1])
    assert samples.inputs == [root / prefix / name for name in names]


@pytest.mark.parametrize("prefix", ["", "images/"])
def test_a_flat_folder_is_unlabelled_and_in_natural_order(tree, prefix):
    samples = Folder(path=tree(f"{prefix}frame_10.jpg", f"{prefix}frame_2.jpg")).read()
    assert (samples.names, samples.labels) == (["frame_2.jpg", "frame_10.jpg"], None)


def test_one_image(tree):
    assert Folder(path=tree("a.jpg", "b.jpg") / "a.jpg").read().names == ["a.jpg"]


def test_a_target_with_fewer_classes_is_matched_by_name(tree, fitted):
    root = tree("s/bike/1.jpg", "s/mug/1.jpg", "s/pen/1.jpg", "t/pen/1.jpg")
    assert fitted(Folder(path=root / "s").read(), Folder(path=root / "t").read()).labels.tolist() == [2]


def test_clutter_is_ignored(tree):
    root = tree("mug/a.jpg", "mug/._a.jpg", "__MACOSX/mug/a.jpg", ".ipynb_checkpoints/a.jpg")
    (root / "docs").mkdir()
    for name in (".DS_Store", "mug/Thumbs.db", "README", "docs/README.md"):
        (root / name).write_text("x")
    samples = Folder(path=root).read()
    assert (samples.names, samples.classes, list(samples.notes)) == (["mug/a.jpg"], ["mug"], [])


def test_other_scripts_and_links(tree):
    root = tree("Real World/größe/猫 1.jpg", "elsewhere/a.jpg")
    (root / "Real World/linked").symlink_to(root / "elsewhere")
    (root / "Real World/größe/b.jpg").symlink_to(root / "elsewhere/a.jpg")
    (root / "Real World/größe/loop").symlink_to(root / "Real World")
    assert Folder(path=root / "Real World").read().names == ["größe/b.jpg", "größe/猫 1.jpg", "linked/a.jpg"]


def test_unreadable_images_are_named_or_skipped(tree, class_names):
    root = tree("bike/empty.jpg", "mug/cut.png", "mug/fine.jpg", "pen/fine.jpg")
    (root / "bike/empty.jpg").write_bytes(b"")
    (root / "mug/cut.png").write_bytes((root / "mug/cut.png").read_bytes()[:45])
    with pytest.raises(UserError, match=r"empty\.jpg: the file is empty.*skip_unreadable"):
        Folder(path=root).read()
    samples = Folder(path=root, skip_unreadable=True).read()
    assert (samples.names, class_names(samples)) == (["mug/fine.jpg", "pen/fine.jpg"], ["mug", "pen"])
    assert "Skipped 2 of 4" in samples.notes[0]


def test_domains_are_not_taken_for_classes(tree):
    root = tree("amazon/mug/a.jpg", "webcam/mug/a.jpg")
    with pytest.raises(UserError, match="nested: true"):
        Folder(path=root).read()
    assert Folder(path=root, nested=True).read().classes == ["amazon", "webcam"]


def test_images_that_are_left_out_are_counted(tree):
    root = tree("preview.png", "mug/a.jpg", "pen/a.jpg")
    (root / "mug/b.HEIC").write_bytes(b"x")
    (root / "mug/a.CR2").write_bytes(b"x")
    with pytest.raises(
        UserError, match=r"1 images in formats that are not read: `mug/b.HEIC`.*skip_unreadable"
    ):
        Folder(path=root).read()
    samples = Folder(path=root, skip_unreadable=True).read()
    assert samples.names == ["mug/a.jpg", "pen/a.jpg"]
    assert "mug/b.HEIC" in samples.notes[0]
    assert "preview.png" in samples.notes[1]


@pytest.mark.parametrize(
    ("files", "folder", "message"),
    [
        ([], ".", "holds no images"),
        ([], "gone", "gone: No such file"),
        (["1.jpg", "2.jpg", "thumbnails/1.jpg"], ".", "2 images, and 1 more in the folders `thumbnails`"),
    ],
)
def test_messages(tree, files, folder, message):
    with pytest.raises(UserError, match=message):
        Folder(path=tree(*files) / folder).read()


def test_folders_that_are_no_classes(tree):
    names = ["0.jpg", "door/day2/1.jpg", "door/day10/1.jpg", "yard/1.jpg"]
    samples = Folder(path=tree(*names), labelled=False).read()
    assert (samples.names, samples.labels) == (names, None)


@pytest.mark.parametrize(
    ("folders", "skip"),
    [("trunk01 trunk02", False), ("2024-06-01 2024-06-02", False), ("door yard", True)],
)
def test_a_target_in_parts_is_unlabelled(tree, fitted, folders, skip):
    root = tree("s/mug/1.jpg", "s/pen/1.jpg", *(f"t/{name}/1.jpg" for name in folders.split()))
    target = fitted(Folder(path=root / "s").read(), Folder(path=root / "t").read(), skip)
    assert (len(target), target.labels) == (2, None)
    assert "without labels" in target.notes[0]


def test_folders_that_may_be_classes_of_other_names_are_refused(tree, fitted):
    root = tree("s/mug/1.jpg", "s/pen/1.jpg", "t/n01/1.jpg", "t/n02/1.jpg")
    with pytest.raises(UserError, match=r"shares no class.*`labelled: false`"):
        fitted(Folder(path=root / "s").read(), Folder(path=root / "t").read())
