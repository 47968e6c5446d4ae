import csv
import shutil
import time
import zipfile

import pytest
from conftest import write_photos
from hypothesis import given
from hypothesis import strategies as st

from plant_models import PlantModelsError
from plant_models.data import sources
from plant_models.data.sources import class_key, read_source

CLEAN = "image,label\n007.jpg,rust\nb.jpg,scab\nc.jpg,None\n"
EXPECTED = {"images/007.jpg": "rust", "images/b.jpg": "scab", "images/c.jpg": "None"}


def labels_of(data, **options):
    return dict(read_source(data, **options).table[["path", "label"]].to_numpy().tolist())


def label_file(root, text):
    write_photos(root, EXPECTED)
    (root / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return root / "labels.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,\n"),
        "Orchard survey\n\n" + CLEAN,
        "Site:,North,Year:,2024\nPhotos:,3\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Survey, May\nimage;label;size\n007;rust;1,5\nb;scab;2,5\nc;None;3,5\n",
        ",image,stress\n0,7.0,rust\n1,b,scab\n2,c,None\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("image,label", "Image,LABEL"),
        CLEAN.replace(".jpg", ""),
        CLEAN.replace("b.jpg", "images\\b.jpg").replace("c.jpg", "C:\\Users\\me\\images\\C.JPG"),
        "age,label,image\n3,rust,007\n4,scab,b\n5,None,c\n",
        "image_id,rust,scab,None\n007,1,0,0\nb,0,1,0\nc,0,0,1\n",
        "image_id;rust;scab;None\n007;1,00;0;\nb;FALSE;TRUE;0\nc;0;0.0;1e0\n",
        "image_id,rust,scab,None,age\n007,1,0,0,3\nb,0,1,0,4\nc,0,0,1,5\n",
    ],
)
def test_label_files_as_people_save_them(tmp_path, text):
    assert labels_of(label_file(tmp_path, text)) == labels_of(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("rust", "rouillé").encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("rust", "rust,scab"), "line 2 has more cells"),
        (CLEAN.partition("\n")[2], "needs a header"),
        (CLEAN.replace("rust", '"rust'), "quotation marks"),
        (CLEAN + "b.jpg,rust\n", "disagree about b.jpg"),
        ("image,variety,stress\nb.jpg,gala,rust\n", "variety, stress.*--label-column"),
        ("image,file,label\nb.jpg,c.jpg,rust\n", "--photo-column"),
        ("image,label\nx.jpg,rust\n", "no column .* names a photo"),
        ("image,label,split\nb.jpg,rust,holdout\n", "'holdout'"),
        ("id,rust,scab\nb,1,0\nc,0,1\n007,#N/A,0\n", "'rust' holds '#N/A'"),
        ("", "needs a header"),
    ],
)
def test_a_doubtful_label_file_gets_a_message(tmp_path, text, message):
    with pytest.raises(PlantModelsError, match=f"labels.csv.*{message}"):
        read_source(label_file(tmp_path, text))


def test_columns_can_be_picked(tmp_path):
    file = label_file(tmp_path, "image,file,variety,stress\nb.jpg,c.jpg,gala,rust\n")
    assert labels_of(file, photo_column="File", label_column="stress") == {"images/c.jpg": "rust"}


def test_several_labels_are_kept_whole(tmp_path):
    assert set(labels_of(label_file(tmp_path, "id,rust,scab\nb,1,1\nc,0,1\n")).values()) == {"rust+scab", "scab"}
    assert set(labels_of(label_file(tmp_path, "id,labels\nb,rust scab\nc,scab\n")).values()) == {"rust scab", "scab"}


def test_unmatched_rows_and_photos_are_counted(tmp_path, messages):
    assert labels_of(label_file(tmp_path, "image,label\nb.jpg,rust\ngone.jpg,rust\n")) == {"images/b.jpg": "rust"}
    assert "1 rows have no photo and are left out: 'gone.jpg'" in messages.text
    assert "2 photos have no label and are left out: 007.jpg, c.jpg" in messages.text


def test_a_name_that_matches_two_photos_is_an_error(tmp_path):
    file = write_photos(tmp_path, ["other/b.jpg"]) and label_file(tmp_path, CLEAN)
    with pytest.raises(PlantModelsError, match="'b.jpg' could be"):
        read_source(file)


def test_spellings_of_a_class_are_merged(tmp_path, messages):
    write_photos(tmp_path, ["Rust/a.jpg", "Rust/b.jpg", "rust /c.jpg", "scab/d.jpg"])
    assert sorted(labels_of(tmp_path).values()) == ["Rust", "Rust", "Rust", "scab"]
    assert "read as one class" in messages.text


def test_spellings_of_a_group_are_merged_and_gaps_are_counted(tmp_path, messages):
    text = "image,label,group\n007.jpg,rust,Tree １\nb.jpg,rust,tree  1\nc.jpg,scab,\n"
    assert list(read_source(label_file(tmp_path, text)).table["group"]) == ["tree 1", "tree 1", ""]
    assert "1 photos have no group" in messages.text


def test_a_labelled_test_csv_is_the_test_part_and_an_unlabelled_one_is_not(tmp_path):
    write_photos(tmp_path, EXPECTED)
    (tmp_path / "train.csv").write_text("image,label\nb.jpg,rust\nc.jpg,scab\n")
    (tmp_path / "test.csv").write_text("image\n007.jpg\n")
    assert list(read_source(tmp_path).table["split"]) == ["", ""]
    (tmp_path / "test.csv").write_text("Image,Label\n007.jpg,rust\n")
    assert list(read_source(tmp_path).table["split"]) == ["test", "train", "train"]


@pytest.fixture(scope="module")
def three_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("three"), EXPECTED)


@given(
    labels=st.lists(
        st.text("ab07 ,;\t\"'=é葉", min_size=1, max_size=8).map(class_key).filter(bool), min_size=3, max_size=3
    ),
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_labels_come_back_as_written(three_photos, labels, delimiter, ending, encoding):
    with open(three_photos / "labels.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(
            [("image", "label"), *zip(EXPECTED, labels, strict=True)]
        )
    assert labels_of(three_photos, literal_labels=True) == dict(zip(EXPECTED, labels, strict=True))


def test_clutter_is_never_a_photo_or_a_class(tmp_path):
    write_photos(tmp_path, ["a/1.jpg", "b/2.jpg", "__MACOSX/a/1.jpg", "a/._1.jpg", ".ipynb_checkpoints/3.jpg"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "a/Thumbs.db").write_text("x")
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    assert labels_of(tmp_path) == {"a/1.jpg": "a", "b/2.jpg": "b"}


def test_split_folders_in_a_wrapper_or_a_zip(tmp_path):
    write_photos(tmp_path / "data", ["set/Train/a/1.jpg", "set/Train/b/2.jpg", "set/VALID/a/3.jpg", "set/test/4.jpg"])
    table = read_source(tmp_path / "data").table
    assert table[["label", "split"]].to_numpy().tolist() == [["a", "train"], ["b", "train"], ["a", "val"]]
    assert read_source(shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data")).table.equals(table)


def test_a_zip_stays_in_its_folder_and_under_its_limit(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../escaped.txt", "text")
    sources.unzip(tmp_path / "a.zip", tmp_path / "out")
    assert [path.parent.name for path in tmp_path.rglob("escaped.txt")] == ["out"]
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 3)
    with pytest.raises(PlantModelsError, match="unpacks to over"):
        read_source(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["color/a/1.jpg", "color/b/2.jpg", "segmented/a/1.jpg", "segmented/b/2.jpg"], "color.*segmented"),
        (["images/1.jpg", "masks/1.png"], "images.*masks"),
        (["train/a/1.jpg", "extra/a/2.jpg"], "extra"),
        (["1.jpg"], "no labelled photos"),
        ([], "no labelled photos"),
    ],
)
def test_a_doubtful_folder_gets_a_message(tmp_path, names, message):
    with pytest.raises(PlantModelsError, match=message):
        read_source(write_photos(tmp_path, names))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_zip_names_without_the_utf8_mark(tmp_path, encoding):
    name = "锈病".encode(encoding)
    write_photos(tmp_path / "data", [f"{'Q' * len(name)}/1.jpg", "scab/2.jpg"])
    shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data")
    archive = tmp_path / "data.zip"
    archive.write_bytes(archive.read_bytes().replace(b"Q" * len(name) + b"/", name + b"/"))
    if encoding == "utf-8":
        assert set(labels_of(archive).values()) == {"锈病", "scab"}
    else:
        with pytest.raises(PlantModelsError, match="data.zip are not UTF-8"):
            read_source(archive)


def test_folders_that_repeat_file_names_take_linear_time(tmp_path):
    for plot in range(3000):
        (tmp_path / f"photos/p{plot}").mkdir(parents=True)
        (tmp_path / f"photos/p{plot}/1.jpg").touch()
    (tmp_path / "labels.csv").write_text("image,label\n" + "".join(f"p{n}/1,c{n % 3}\n" for n in range(3000)))
    start = time.process_time()
    assert labels_of(tmp_path) == {f"photos/p{n}/1.jpg": f"c{n % 3}" for n in range(3000)}
    assert time.process_time() - start < 10
