"""Other tools' exports, workbooks, and the groups and splits that tables give."""

import csv
import json
import shutil

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plant_models import PlantModelsError
from plant_models.data.sources import read_source

TRUTH = {f"{n}.jpg": ("healthy", "rust", "scab")[(n - 1) // 4] for n in range(1, 13)}
ROWS = [("image", "label"), *TRUTH.items()]


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def write(file, rows, **dialect):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as out:
        csv.writer(out, **dialect).writerows(rows)
    return file


def read(data, column="label", **options):
    table = read_source(data, **options).table
    return {path.rpartition("/")[2]: value for path, value in zip(table["path"], table[column], strict=True)}


def with_columns(folder, **columns):
    rows = [(*row, *(values[n % len(values)] for values in columns.values())) for n, row in enumerate(ROWS[1:])]
    return write(folder / "labels.csv", [(*ROWS[0], *columns), *rows])


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return book


@pytest.fixture
def survey(tmp_path):
    """Photos in folders that are days, not classes."""
    touch(tmp_path, [f"day{n % 2}/{name}" for n, name in enumerate(TRUTH)])
    return tmp_path


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/1/0a1b2c3d-{}",
        "/data/local-files/?d=project/{}",
        "s3://bucket/leaves/{}",
        "https://five.epicollect.net/api/media/leaves?type=photo&format=entry_original&name={}",
        "https://kc.kobotoolbox.org/media/original?media_file=me%2Fattachments%2F{}",
        "content://documents/document/primary%3AfieldBook%2Fplot_data%2Fpicture%2F{}",
        "D:\\Field work\\{}",
    ],
)
def test_addresses_name_photos_and_a_task_id_does_not(survey, address):
    rows = [(n + 50, 1, TRUTH[name], n, address.format(name), 2.5) for n, name in enumerate(sorted(TRUTH), 1)]
    write(survey / "export.csv", [("annotation_id", "annotator", "choice", "id", "image", "lead_time"), *rows])
    assert read(survey) == read(survey / "export.csv") == TRUTH


def test_label_studio_changes_names_and_writes_several_choices_as_json(tmp_path):
    touch(tmp_path, ["leaf (1).jpg", "leaf (2).jpg"])
    rows = [("/data/upload/1/0a1b2c3d-leaf_1.jpg", json.dumps({"choices": ["scab", "rust"]}))]
    write(tmp_path / "a.csv", [("image", "choice"), *rows, ("/data/upload/1/0a1b2c3e-leaf_2.jpg", "rust")])
    assert read(tmp_path) == {"leaf (1).jpg": "rust+scab", "leaf (2).jpg": "rust"}


@pytest.mark.parametrize("name", ["{}", "renamed-{}"])
def test_row_numbers_that_contradict_the_names_stop(survey, name):
    rows = [(n, name.format(photo), TRUTH[photo]) for n, photo in enumerate(sorted(TRUTH), 1)]
    write(survey / "a.csv", [("id", "image", "label"), *rows])
    with pytest.raises(PlantModelsError, match="a.csv.*--photo-column"):
        read(survey)


def test_numbers_that_match_a_few_photos_are_not_names(survey):
    write(survey / "a.csv", [("id", "label"), *((n, "rust") for n in range(8, 30))])
    with pytest.raises(PlantModelsError, match="nearly every row"):
        read(survey)


def result(label):
    return {"result": [{"from_name": "choice", "to_name": "image", "type": "choices", "value": {"choices": [label]}}]}


EXPORTS = {
    "tasks.json": json.dumps(
        [
            {
                "id": n,
                "data": {"image": f"/data/upload/3/0a1b2c3d-{name}"},
                "annotations": [result("wrong") | {"was_cancelled": True}, result(TRUTH[name])],
                "predictions": [result("wrong")],
            }
            for n, name in enumerate(sorted(TRUTH), 1)
        ]
    ),
    "min.json": json.dumps(
        [{"id": n, "annotation_id": n, "image": name, "choice": TRUTH[name]} for n, name in enumerate(sorted(TRUTH), 1)]
    ),
    "metadata.jsonl": "\n".join(json.dumps({"file_name": name, "label": label}) for name, label in TRUTH.items()),
    "annotations.xml": "<annotations><version>1.1</version>{}</annotations>".format(
        "".join(f'<image name="{name}"><tag label="{TRUTH[name]}"/><box label="leaf"/></image>' for name in TRUTH)
    ),
    "annotations/instances_default.json": json.dumps(
        {
            "categories": [{"id": label, "name": label} for label in set(TRUTH.values())],
            "images": [{"id": name, "file_name": name} for name in TRUTH],
            "annotations": [{"image_id": name, "category_id": label} for name, label in TRUTH.items()],
        }
    ),
    "kobo.csv": "start;Photo;Photo_URL;Signs;Signs/healthy;Signs/rust;Signs/scab;_id;_index\n"
    + "".join(
        f"2024-05-01;{name};https://example.org/attachments/{n}/;{TRUTH[name]};"
        + "".join(f"{int(TRUTH[name] == label)};" for label in ("healthy", "rust", "scab"))
        + f"{n + 900};{n}\n"
        for n, name in enumerate(sorted(TRUTH), 1)
    ),
    "odk.csv": "SubmissionDate,visit-photo,visit-disease,visit-height,KEY\n"
    + "".join(f"2024-05-01,{name},{label},4,uuid:{name[:-4]}\n" for name, label in TRUTH.items()),
    "form-1__leaves.csv": "ec5_uuid,created_at,title,1_Photo,2_Disease\n"
    + "".join(f"u{name[:-4]},2024-05-01,x,{name},{label}\n" for name, label in TRUTH.items()),
    "field_database.csv": "plot_id,trait,value,timestamp\n"
    + "".join(
        f"p{n},picture,/storage/emulated/0/fieldBook/{name},t\np{n},disease,{label},t\np{n},height,4,t\n"
        for n, (name, label) in enumerate(TRUTH.items())
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_beside_their_photos(survey, name):
    (survey / name).parent.mkdir(exist_ok=True)
    (survey / name).write_text(EXPORTS[name])
    assert read(survey) == read(survey / name) == TRUTH


def test_a_second_column_of_photos_must_be_picked_unless_it_holds_masks(survey):
    with pytest.raises(PlantModelsError, match="image, underside.*--photo-column"):
        read(with_columns(survey, underside=["2.jpg", "1.jpg"]))
    assert read(with_columns(survey, mask=["2.jpg", "1.jpg"])) == TRUTH


def test_a_trait_scored_twice_stops(survey):
    (survey / "a.csv").write_text(EXPORTS["field_database.csv"] + "p0,disease,rust,t\n")
    with pytest.raises(PlantModelsError, match="'disease' has several values"):
        read(survey)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b"[{", "damaged"),
        ("a.json", b'{"a": 1}', "not an export"),
        ("a.xml", b"<a>", "damaged"),
        ("a.xlsx", b"text", "not a workbook"),
        ("a.xls", b"", "save it as .xlsx"),
    ],
)
def test_a_bad_export_is_named(survey, name, content, message):
    (survey / name).write_bytes(content)
    with pytest.raises(PlantModelsError, match=f"{name}.*{message}"):
        read(survey / name)


@pytest.mark.parametrize("table", ["_classes.csv", "_annotations.csv"])
def test_roboflows_table_in_each_part(tmp_path, table):
    for part in ("train", "valid", "test"):
        touch(tmp_path / part, (names := [f"{part}{n}_jpg.rf.{n:032x}.jpg" for n in range(3)]))
        rows = [("filename", " Unlabeled", " scab", " rust"), *zip(names, "001", "110", "010", strict=True)]
        if table == "_annotations.csv":
            boxes = [(names[0], "scab", 1), (names[1], "scab", 2), (names[1], "rust", 3)]
            rows = [("filename", "class", "xmin"), *boxes]
        write(tmp_path / part / table, rows)
    rows = read_source(tmp_path).table[["split", "label"]].to_numpy().tolist()
    assert rows == [[part, label] for part in ("test", "train", "val") for label in ("scab", "rust+scab")]


def test_a_workbook_with_notes_a_title_merged_cells_and_numbers(survey):
    rows = [(float(name[:-4]), label, None, "=1+1") for name, label in TRUTH.items()]
    sheets = {"notes": [["Scored in May"]], "scores": [["Orchard"], [], ("Photo", "Disease", "Tree", "Sum"), *rows]}
    book = workbook(survey / "survey.xlsx", **sheets, old=[ROWS[0], ("1.jpg", "rust")])
    book["old"].sheet_state = "hidden"
    book["scores"]["C4"], book["scores"]["C10"] = 1, 2
    for cells in ("A1:D1", "B4:B7", "C4:C9", "C10:C15"):
        book["scores"].merge_cells(cells)
    book.save(survey / "survey.xlsx")
    (survey / "~$survey.xlsx").touch()
    assert read(survey) == TRUTH
    assert read(survey, "group") == {f"{n}.jpg": "1" if n < 7 else "2" for n in range(1, 13)}
    with pytest.raises(PlantModelsError, match="'Sum' holds formulas"):
        read(survey, label_column="sum")


def test_sheets_add_up_are_parts_or_must_be_picked(survey):
    workbook(file := survey / "a.xlsx", May=ROWS[:5], June=ROWS[:1] + ROWS[5:])
    assert read(file) == TRUTH
    workbook(file, Test=ROWS[:5], Train=ROWS[:1] + ROWS[5:])
    assert [name for name, part in read(file, "split").items() if part == "test"] == [
        "1.jpg",
        "3.jpg",
        "2.jpg",
        "4.jpg",
    ]
    workbook(file, draft=[ROWS[0], ("1.jpg", "rust")], final=ROWS)
    with pytest.raises(PlantModelsError, match="'draft', 'final'.*--sheet"):
        read(survey)
    assert read(survey, sheet="Final") == TRUTH


@pytest.mark.parametrize("classes", [("healthy", "disease", "pest"), ("disease", "healthy")])
def test_marks_are_classes_whatever_their_names(survey, classes):
    truth = {name: classes[n % len(classes)] for n, name in enumerate(TRUTH)}
    write(
        survey / "labels.csv", [("image", *classes), *((k, *(int(c == v) for c in classes)) for k, v in truth.items())]
    )
    assert read(survey) == truth


def test_marks_in_doubt_are_picked(survey):
    rows = [("image", "disease", "pest", "age"), ("1.jpg", 1, 1, 5), ("2.jpg", 0, 1, 6)]
    with pytest.raises(PlantModelsError, match="--label-column"):
        read(write(survey / "labels.csv", rows))
    assert read(survey, label_column="pest,disease") == {"1.jpg": "disease+pest", "2.jpg": "pest"}


@pytest.mark.parametrize("rows", [[("label", "age"), *[("", 3)] * 12], [("size",), *((n + 0.5,) for n in range(12))]])
def test_a_measurement_is_not_taken_for_the_label(survey, rows):
    write(survey / "labels.csv", [(name, *row) for name, row in zip(["image", *TRUTH], rows, strict=True)])
    with pytest.raises(PlantModelsError, match="--label-column"):
        read(survey)


@pytest.mark.parametrize(("header", "classes"), [("rust", ["rust", "not rust"]), ("label", ["1", "0"])])
def test_one_column_of_marks(survey, header, classes):
    write(survey / "labels.csv", [("image", header), ("1.jpg", 1), ("2.jpg", 0)])
    assert list(read(survey).values()) == classes


@pytest.mark.parametrize("header", ["plant_id", "Leaf #", "Tree", "PlotID", "3_Plant_ID", "visit/plant_no", "field_id"])
def test_a_column_of_plants_is_the_group(survey, header):
    file = with_columns(survey, **{header: ["1", "2.0", "2", "NA"]})
    assert [read(file, "group")[f"{n}.jpg"] for n in range(1, 5)] == ["1", "2", "2", ""]
    assert set(read(file, "group", group_column="none").values()) == {""}


@pytest.mark.parametrize("columns", [{"plant": ["apple", "pear"]}, {"plant": "12", "leaf_id": "123"}])
def test_a_doubtful_group_stops(survey, columns):
    with pytest.raises(PlantModelsError, match="'plant'.*--group-column none"):
        read(with_columns(survey, **columns))
    assert len(set(read(survey, "group", group_column="Plant").values())) == 2


@pytest.mark.parametrize(
    ("columns", "part"),
    [
        ({"set": ["Test", "Training"]}, "test"),
        ({"purpose": ["validation", "train"]}, "val"),
        ({"is_valid": ["True", "False"]}, "val"),
        ({"is_train": "01"}, "test"),
    ],
)
def test_a_split_under_any_header(survey, columns, part):
    assert list(read(with_columns(survey, **columns), "split").values()) == [part] * 6 + ["train"] * 6


def test_folds_stop_until_the_user_says_what_they_are(survey):
    with pytest.raises(PlantModelsError, match="'fold'.*--split-column none"):
        read(with_columns(survey, fold="012"))
    assert read(survey, split_column="none") == read(survey, group_column="fold") == TRUTH


def test_split_folders_beside_a_table(tmp_path):
    touch(tmp_path, [f"{'test' if n < 3 else 'train'}/{name}" for n, name in enumerate(TRUTH)])
    assert list(read(write(tmp_path / "labels.csv", ROWS), "split").values()) == ["test"] * 3 + ["train"] * 9
    with pytest.raises(PlantModelsError, match="1.jpg in train.*says test"):
        read(with_columns(tmp_path, split=["train"]))
    assert set(read(tmp_path, "split", split_column="split").values()) == {"train"}


def test_a_split_column_beside_a_test_table(survey):
    write(survey / "train.csv", [("image", "label", "split"), ("1.jpg", "a", "train"), ("2.jpg", "a", "val")])
    write(survey / "test.csv", [("image", "label"), ("3.jpg", "a")])
    assert read(survey, "split") == {"1.jpg": "train", "2.jpg": "val", "3.jpg": "test"}


def test_a_list_of_test_photos(survey):
    write(survey / "labels.csv", ROWS)
    (survey / "test.txt").write_text("1.jpg\n3.jpg\n")
    assert [name for name, part in read(survey, "split").items() if part != "train"] == ["1.jpg", "3.jpg"]


def test_parts_that_repeat_names(tmp_path):
    touch(tmp_path, ["train/1.jpg", "test/1.jpg"])
    write(tmp_path / "train.csv", [("id", "label"), (1, "rust")])
    write(tmp_path / "test.csv", [("id", "label"), (1, "scab")])
    assert read_source(tmp_path).table[["label", "split"]].to_numpy().tolist() == [["scab", "test"], ["rust", "train"]]


def test_a_table_beside_class_folders(tmp_path, messages):
    touch(tmp_path, [f"{label}/{name}" for name, label in TRUTH.items()])
    write(tmp_path / "weather.csv", [("day", "rain"), ("Monday", 3)])
    write(tmp_path / "answers.csv", [("path", "label", "confidence", "p_rust"), ("1.jpg", "rust", 1, 1)])
    write(tmp_path / "leaves.csv", [("File Name", "Leaf #"), *((name, n // 2) for n, name in enumerate(TRUTH))])
    assert read(tmp_path) == TRUTH
    assert len(set(read(tmp_path, "group").values())) == 6
    assert all(name in messages.text for name in ("weather.csv", "answers.csv", "leaves.csv"))
    write(tmp_path / "second opinion.csv", [ROWS[0], ("1.jpg", "rust")])
    with pytest.raises(PlantModelsError, match="second opinion.csv.*1.jpg.*--class-folders"):
        read(tmp_path)
    assert read(tmp_path, class_folders="outer") == TRUTH


def test_days_do_not_become_classes_when_the_table_cannot_be_read(survey):
    (survey / "survey.csv").write_bytes("image,label\n1.jpg,roña\n".encode("cp1252"))
    with pytest.raises(PlantModelsError, match="survey.csv is not UTF-8"):
        read(survey)


def test_a_column_option_without_a_table_stops(survey):
    with pytest.raises(PlantModelsError, match="--group-column picks a column"):
        read(survey, group_column="plant")


@given(order=st.permutations(range(5)), title=st.sampled_from([[], [("Survey",)], [("Site:", "North"), ()]]))
def test_the_order_of_columns_and_the_kind_of_file_do_not_count(tmp_path_factory, order, title):
    touch(folder := tmp_path_factory.mktemp("order"), TRUTH)
    rows = [("No.", "Photo", "Disease", "Plant ID", "Set")]
    rows += [(n, name, TRUTH[name], n // 2, "test" if n > 9 else "train") for n, name in enumerate(sorted(TRUTH), 1)]
    plain = read_source(write(folder / "plain.csv", rows)).table
    rows = [*title, *([row[place] for place in order] for row in rows)]
    workbook(folder / "book.xlsx", data=rows)
    assert read(folder / "book.xlsx") == TRUTH
    for file in (folder / "book.xlsx", write(folder / "other.csv", rows, delimiter=";")):
        assert read_source(file).table.equals(plain)
    shutil.rmtree(folder)
