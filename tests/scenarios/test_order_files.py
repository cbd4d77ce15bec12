import json
import pickle
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import clsweep
from clsweep.cli.datasets import write_sample_list
from clsweep.data import images
from clsweep.errors import InputError
from clsweep.estimate.cost import estimate
from clsweep.experiment import order_files
from clsweep.experiment.file import load_experiment
from clsweep.learners.prompts.settings import L2PSettings
from clsweep.planning.plan import Plan
from clsweep.report.one_run import write_repetition
from clsweep.scenarios.orders import class_numbers
from clsweep.scenarios.samples import SampleOrder
from clsweep.search.state import SearchState
from clsweep.search.trials import Trial
from clsweep.search.winner import winner_file

# The tiny world stores 16 images of each class, class by class.
TASKS = [[50, 3, 49, 2, 1, 48], [20, 51, 21, 52]]
CIL = {"scenario.name": "cil", "scenario.tasks": 3}


def read_class_order(path, notes=None, **keys):
    return order_files.read_class_order(path, keys, [] if notes is None else notes)


def read_sample_order(path, notes=None, **keys):
    return order_files.read_sample_order([path], keys, [] if notes is None else notes)


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="order.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


@pytest.fixture
def stream(saved):
    def stream(name, tasks=TASKS):
        text = "row,task\n" + "".join(f"{row},{task}\n" for task, rows in enumerate(tasks) for row in rows)
        return {"scenario.name": name, "scenario.samples": str(saved(text))}

    return stream


@pytest.mark.parametrize(
    "content",
    [
        "owl\nsea lion\ncat",
        "owl, sea lion, cat,\n",
        "\ufeffClass\r\nowl\r\n\r\n sea lion \r\ncat\r\n,,\r\n",
        "owl\tsea lion\tcat".encode("utf-16"),
        "My order;\n\nid;class name\n7;owl\n8;sea lion\n9;cat\n",
        ',class\n0,owl\n1,"sea lion"\n2,cat\n',
        "['owl', 'sea lion', 'cat']",
        '[\n "owl",\n "sea lion",\n "cat"\n]',
        "id\tclass name\n7\towl\n8\tsea lion\n9\tcat\n",
        '"x"\n"owl"\n"sea lion"\n"cat"\n',
        "# hardest first\nowl\nsea lion\ncat\n",
    ],
)
def test_class_names_as_people_save_them(saved, content):
    assert read_class_order(saved(content)) == ("owl", "sea lion", "cat")


@pytest.mark.parametrize(
    "content",
    [
        "2\n0\n1\n",
        "2,0,1",
        "2 0 1",
        "[2 0\n 1]",
        "[2, 0, 1]",
        "label\n2.0\n0.0\n1.0",
        "[np.int64(2), np.int64(0), np.int64(1)]",
        "array([2, 0,\n       1], dtype=int32)",
        "tensor([2, 0, 1])",
        "# seed 3\n[2, 0, 1]",
    ],
)
def test_numbers_as_people_save_them(saved, content):
    assert read_class_order(saved(content)) == ("2", "0", "1")
    assert read_sample_order(saved(content.replace("label", "Index"))).tasks == [[2, 0, 1]]


@pytest.mark.parametrize(
    "content",
    [
        "row,task\n1200,1\n5,1\n7,2\n",
        'Stream\r\nTask;Row;Note\r\na;"1,200";x, y\r\n;5;\r\nb;7;\r\n;;\r\n',
        "sep=|\nsample_id|task_id\n1200|0\n5|0\n7|1",
        ",row,task\n0,1200,1.0\n1,5,1.0\n2,7,2.0",
        "[[1200, 5], [7]]",
        "# mine\n---\n- [1200, 5]\n- [7]\n",
        "```\nrow,task,note\n1200,1,a;b\n5,1,c\td\n7,2,\n```",
    ],
)
def test_tasks_as_people_save_them(saved, content):
    assert read_sample_order(saved(content)).tasks == [[1200, 5], [7]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("row\n", "a header, but no rows"),
        (b"PK\x03\x04\x14\0\0\0\x08", "save it as CSV"),
        ("5,1\n6,1\n", '"row_column": '),
        ("5 1\n6 1\n", '"row_column": '),
        ("0\n5\n7\n", "1 if that is a sample, or 0 if it is pandas' heading"),
        ("index,order\n0,5\n1,7\n", '"row_column": '),
        ("row,stage\n5,1\n7,2\n", '"task_column": "none"}\n.*"task_column": "stage"}'),
        ("row,task\n1,200,1\n", "line 2 .*'1' stands under no heading"),
        ("row\n5\n1.200\n", "line 3 .*'1.200' is not a row's number"),
        ("0,1\n5,1\n7,2\n", "1 if that is a sample, or 0 if it is pandas' heading"),
        ("task,task2\n5,7\n6,8\n", '"row_column": '),
        ("[[1], 2]", "holds <list>"),
        ("-1\n", "not a row's number"),
        ("row,task\n1,a\n2,b\n3,a\n", "line 4 .*: task a comes back after task b"),
    ],
)
def test_an_unclear_file_is_refused_with_its_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_sample_order(saved(content))


@given(st.text(alphabet='01 ,;\t\n"[]#.²rowclas', max_size=30), st.sampled_from([read_class_order, read_sample_order]))
def test_any_text_is_read_or_refused(saved, content, read):
    try:
        order = read(saved(content))
    except InputError as error:
        assert "order.csv" in str(error)
    else:
        assert all(getattr(order, "tasks", [order]))


WRITERS = {
    "series.csv": lambda order, path: pd.Series(order).to_csv(path),
    "bare series.csv": lambda order, path: pd.Series(order).to_csv(path, index=False),
    "named.csv": lambda order, path: pd.Series(order, name="picked").to_csv(path),
    "twice.csv": lambda order, path: (pd.Series(order).to_csv(path), pd.read_csv(path).to_csv(path)),
    "excel.csv": lambda order, path: pd.DataFrame({"Order": order}).to_csv(path, sep=";", encoding="cp1252"),
    "excel.txt": lambda order, path: pd.DataFrame({"Order": order}).to_csv(path, sep="\t", encoding="utf-16"),
    "columns.json": lambda order, path: pd.DataFrame({"order": order}).to_json(path),
    "records.json": lambda order, path: pd.DataFrame({"order": order}).to_json(path, orient="records"),
    "list.json": lambda order, path: path.write_text(json.dumps(order, indent=1)),
    "list.yaml": lambda order, path: path.write_text("".join(f"- {each}\n" for each in order), encoding="utf-8"),
    "array.npy": lambda order, path: np.save(path, order),
    "r.csv": lambda order, path: path.write_text('"","x"\n' + _as_r(order, ","), encoding="utf-8"),
    "r.txt": lambda order, path: path.write_text('"x"\n' + _as_r(order, " "), encoding="utf-8"),
}


def _as_r(order, separator):
    return "".join(f'"{at}"{separator}{json.dumps(each, ensure_ascii=False)}\n' for at, each in enumerate(order, 1))


@pytest.mark.parametrize("name", WRITERS)
def test_orders_as_libraries_save_them(tmp_path, name):
    WRITERS[name](["owl", "Boeing 737", "Bär", "Cessna 172"], path := tmp_path / name)
    assert read_class_order(path) == ("owl", "Boeing 737", "Bär", "Cessna 172")
    WRITERS[name]([3, 1, 0, 2], path)
    assert read_class_order(path) == ("3", "1", "0", "2")
    assert read_sample_order(path, **{"row_column": "0"} if "bare" in name else {}).tasks == [[3, 1, 0, 2]]


@pytest.mark.parametrize(
    "names", [("b", "x", "file", "row", "a"), ("a", "b", "0", "1"), ("Boeing 737", "Cessna 172", "707")]
)
def test_a_class_may_be_called_like_a_number_or_another_files_column(saved, names):
    assert read_class_order(saved("\n".join(names))) == names


@pytest.mark.parametrize("heading", [0, "order", "stage", "index", "target"])
@pytest.mark.parametrize("read", [read_class_order, read_sample_order])
def test_an_index_that_could_be_the_order_is_asked_for(saved, read, heading):
    series, key = pd.Series([0, 1, 2, 3], name=heading), "column" if read is read_class_order else "row_column"
    path, expected = saved(series.set_axis([3, 1, 0, 2]).to_csv()), read(saved("3 1 0 2", "plain.txt"))
    with pytest.raises(InputError, match='column": "Unnamed: 0"'):
        read(path)
    assert read(path, **{key: "Unnamed: 0"}, **{"task_column": "none"} if key != "column" else {}) == expected


def test_a_shuffled_frames_index_is_passed_over_where_the_column_is_certain(saved):
    def shuffled(**columns):
        return saved(pd.DataFrame(columns).iloc[[2, 0, 1]].to_csv())

    assert read_class_order(shuffled(animal=["cat", "dog", "owl"])) == ("owl", "cat", "dog")
    assert read_class_order(shuffled(label=[2, 1, 0])) == ("0", "2", "1")
    assert read_class_order(shuffled(picked=[0, 1, 2])) == ("2", "0", "1")
    assert read_sample_order(shuffled(row=[5, 6, 7])).tasks == [[7, 5, 6]]


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_lines_of_a_table_are_not_taken_for_tasks(saved, tmp_path, width):
    lines = np.array([[50, 0, 3], [3, 0, 0], [49, 1, 3], [2, 1, 0]])[:, :width]
    np.save(array := tmp_path / "order.npy", lines)
    for path in (array, saved(str(lines)), saved(pd.DataFrame(lines).to_json(orient="values"), "order.json")):
        with pytest.raises(InputError, match="could be tasks, or the lines or columns of a table"):
            read_sample_order(path)


@pytest.mark.parametrize("columns", [[0, 1], [1, 0], [0, 1, 2]])
def test_the_columns_of_a_table_are_not_taken_for_tasks(tmp_path, columns):
    np.save(path := tmp_path / "order.npy", np.array([[50, 3, 49, 2], [0, 0, 1, 1], [3, 0, 3, 0]])[columns])
    with pytest.raises(InputError, match="could be tasks, or the lines or columns of a table"):
        read_sample_order(path)


@pytest.mark.parametrize("gap", ["", "NA", "nan", "#N/A", "-"])
def test_a_gap_among_numbered_tasks_is_no_task_of_its_own(saved, gap):
    assert read_sample_order(saved(f"row,task\n5,1\n6,{gap}\n7,2\n")).tasks == [[5, 6], [7]]
    assert read_sample_order(saved("row,task\n5,EU\n6,NA\n")).tasks == [[5], [6]]


def test_a_lone_column_keeps_its_thousands_separators(saved):
    assert read_sample_order(saved("row\n5\n1,200\n")).tasks == [[5, 1200]]


@pytest.mark.parametrize("options", [{}, {"fmt": "%f", "header": "order"}, {"fmt": "%d", "newline": " "}])
def test_numbers_as_numpy_saves_them(tmp_path, options):
    np.savetxt(path := tmp_path / "order.txt", [3, 1, 0, 2], **options)
    assert read_class_order(path) == ("3", "1", "0", "2")
    assert read_sample_order(path).tasks == [[3, 1, 0, 2]]


def test_a_class_order_can_lie_among_a_programs_other_settings(saved):
    assert read_class_order(saved("lr: 0.1\nclass_order: [2, 0, 1]\n", "c.yaml")) == ("2", "0", "1")
    assert read_class_order(saved('{"lr": 1, "mine": [[2], [0, 1]]}', "c.json"), column="mine") == ("2", "0", "1")


@pytest.mark.parametrize(
    "content",
    ["index,order\n0,2\n1,0\n2,1", "class,rank\n0,1\n1,2\n2,0", "label,class_id\n0,2\n1,0\n2,1", "0,2\n1,0\n2,1"],
)
def test_a_column_that_could_be_the_order_is_asked_for(plan_of, saved, content):
    with pytest.raises(InputError, match=r'(?s)It begins:.*class_order: \{"file": .*, "column": '):
        plan_of(CIL, {"scenario.class_order": saved(content).name})
    last = content.partition("\n")[0].split(",")[-1]
    order = {"file": "order.csv", "column": last}
    plan = plan_of(CIL, {"scenario.class_order": order, "dataset.classes": 3, "scenario.tasks": 1})
    assert plan.table_runs[0].scenario.class_order == ((1, 2, 0) if last == "rank" else (2, 0, 1))
    assert sum("Not used: the columns" in note for note in plan.experiment.notes) == 1


@pytest.mark.parametrize(
    "content",
    [
        "row,sample_id,task\n0,5,1\n1,7,1",
        "row,index,task\n1,5,1\n2,7,1",
        "row,order,task\n5,2,1\n7,1,1",
        "row,Position,task\n5,2,1\n7,1,1",
    ],
)
def test_a_column_that_could_order_the_samples_is_asked_for(saved, content):
    with pytest.raises(InputError, match='"row_column": '):
        read_sample_order(saved(content))
    heading = "row" if "\n5" in content else content.split(",")[1]
    assert read_sample_order(saved(content), row_column=heading).tasks == [[5, 7]]


@pytest.mark.parametrize("content", ["2 0\n1 3", "2,0,\n1,3,", "2\t0\t1\n3", "c;a\nb;d"])
def test_a_grid_of_classes_with_no_header_is_asked_about(saved, content):
    with pytest.raises(InputError, match=r'"column": "all"} +# line by line'):
        read_class_order(saved(content))
    assert read_class_order(saved(content), column="all") == tuple(filter(str.isalnum, content))


def test_classes_that_are_not_sorted_by_their_tasks_are_asked_about(saved):
    assert read_class_order(saved("class,task\nant,B\ncat,B\nbee,A")) == ("ant", "cat", "bee")
    with pytest.raises(InputError, match="may be ordered by 'task'"):
        read_class_order(saved("class,task\nant,B\nbee,A\ncat,B"))


@pytest.mark.parametrize(("between", "is_noted"), [("", False), ("\n", True), ("# task 2\n", True)])
def test_a_break_between_samples_is_said_to_begin_no_task(saved, between, is_noted):
    assert read_sample_order(saved(f"5\n6\n{between}7\n"), notes := []).tasks == [[5, 6, 7]]
    assert any("is one task" in note for note in notes) == is_noted


def test_a_class_order_is_not_taken_for_the_samples_beside_it(saved):
    path = saved('{"class_order": [1, 0], "row": [5, 7]}', "both.json")
    assert read_sample_order(path, task_column="none").tasks == [[5, 7]]


def test_any_space_in_a_class_name_matches():
    assert class_numbers(["sea\N{NO-BREAK SPACE}lion", "cat"], ["cat", "sea lion"], 2) == (1, 0)


CONVENTIONAL = {"column": ["class", "Label"], "row_column": ["Row", "sample_id"], "task_column": ["task", "Session"]}
OTHER_HEADINGS = ["index", "id", "order", "rank", "stage", "fold", "x", "a b"]


@given(st.data(), st.booleans())
def test_adding_shuffling_and_renaming_columns_never_changes_an_order_without_a_word(saved, data, of_samples):
    meant = {"row_column": [3, 1, 0, 2], "task_column": [1, 1, 2, 2]} if of_samples else {"column": [3, 1, 0, 2]}
    read, expected = (
        (read_sample_order, SampleOrder.of([[3, 1], [0, 2]])) if of_samples else (read_class_order, (*"3102",))
    )
    usual = [heading for key in meant for heading in CONVENTIONAL[key]]
    keys = {key: data.draw(st.sampled_from(CONVENTIONAL[key] + OTHER_HEADINGS)) for key in meant}
    assume(len({*keys.values()}) == len(keys))
    free = st.sampled_from([each for each in usual + OTHER_HEADINGS if each not in keys.values()])
    added = data.draw(st.dictionaries(free, st.permutations(range(4)), max_size=3))
    columns = data.draw(st.permutations([*added.items(), *zip(keys.values(), meant.values(), strict=True)]))
    path, notes = saved(pd.DataFrame(dict(columns)).to_csv(index=data.draw(st.booleans()))), []
    assert read(path, **keys) == expected
    try:
        found = read(path, notes)
    except InputError as error:
        assert added or not set(keys.values()) <= set(usual), error
    else:  # only an added column with a conventional heading is ever preferred, and the other is then named
        assert found == expected or (added.keys() & usual and any(repr(each) in notes[0] for each in keys.values()))


def test_images_are_found_as_rainbow_memory_and_coda_prompt_list_them(world, plan_of, saved, tmp_path):
    plan = plan_of()
    write_sample_list(plan, plan.templates()[0].dataset, tmp_path / "all.csv")
    paths = [[f"train/class{row // 16}/{row % 16:02}.png" for row in task] for task in TASKS]
    records = [[{"klass": "k", "file_name": path, "label": 7} for path in task] for task in paths]
    files = [saved(json.dumps(task), f"task{at}.json").name for at, task in enumerate(records)]
    coda = saved("data:\n" + "".join(f"- {path}\n" for path in paths[1]) + "targets:\n" + "- 0\n" * 4, "train.yaml")
    for file, expected in [(files, TASKS), (coda.name, TASKS[1:])]:
        with pytest.raises(InputError, match='"sample_list": "THAT_LIST"'):
            plan_of({"scenario.name": "file_stream", "scenario.samples": {"file": file}})
        keys = {"scenario.name": "file_stream", "scenario.samples": {"file": file, "sample_list": "all.csv"}}
        assert plan_of(keys).table_runs[0].scenario.listed.tasks == expected


def test_classes_whose_names_are_numbers(world, plan_of, saved, trained, tmp_path):
    for name, folder in product(range(12), world.folder.glob("images/*/class0")):
        shutil.copytree(folder, tmp_path / "numbered" / folder.parent.name / str(name))
    in_sort_order, order = sorted(map(str, range(12))), list(range(12))

    def plan(written):
        return plan_of(
            CIL, {"dataset.source": "numbered", "dataset.train_per_class": 1, "scenario.class_order": written}
        )

    file = saved("\n".join(map(str, order))).name
    for unclear in (order, file):
        with pytest.raises(InputError, match=r"'2' or '10' could be meant in place 3. Write \{names: ORDER\}"):
            plan(unclear)
    for written in (list(map(str, order)), {"names": order}, {"names": file}):
        assert [int(in_sort_order[at]) for at in plan(written).table_runs[0].scenario.class_order] == order
    assert list(plan({"numbers": file}).table_runs[0].scenario.class_order) == order
    result, _ = trained(named := plan({"names": order}))
    repetition = write_repetition(named.store, result, tmp_path / "again")
    assert Plan(load_experiment(repetition), named.store).table_runs[0].id == result["id"]


def test_names_and_numbers_are_told_apart():
    assert class_numbers(["Sea Lion", "cat", "owl"], ["cat", "owl", "sea_lion"], 2) == (0, 1)
    assert class_numbers([3, 1, 2], ["1", "2", "3"], 3) == class_numbers(["2", "0", "1"], ["a", "b", "c"], 3)
    for listed, names, message in [
        (["0", "1", "2"], ["1", "0", "2"], "so '0' or '1' could be meant in place 1"),
        ([1, 2], ["1", "2", "3"], "lacks '3'"),
        ([1, 2, 3], "abc", "numbered from 0 to 2"),
        (["a", "b"], "abc", "lacks 'c'"),
        (["a", "b", "c", "a"], "abc", "names 'a' more than once"),
        (["animal", "cat", "dog"], ["cat", "dog"], "If it heads a file, write .*column: 'animal'"),
        (["cta", "dog"], ["cat", "dog"], "Did you mean 'cat'"),
    ]:
        with pytest.raises(InputError, match=message):
            class_numbers(listed, list(names), len(names))


def test_an_id_follows_a_files_content_and_not_its_path(plan_of, saved):
    def id_of(order):
        return plan_of(CIL, {"scenario.class_order": order}).table_runs[0].id

    names = "\r\n".join(f"class{label}" for label in (2, 0, 1, 5, 4, 3))
    assert id_of(str(saved(names, "a.txt"))) == id_of(str(saved("2,0,1,5,4,3", "b.csv"))) == id_of([2, 0, 1, 5, 4, 3])
    assert id_of(str(saved("0,2,1,5,4,3", "b.csv"))) != id_of("a.txt")


def test_a_grid_names_its_files_and_a_space_refuses_them(plan_of, saved):
    orders = {"scenario.class_order": [saved("5 4 3 2 1 0").name, [0, 2, 4, 1, 3, 5], "seed"]}
    [table] = plan_of(CIL, tables={"t": {"grid": orders}}).experiment.tables
    assert [row.label.partition("=")[2] for row in table.rows] == ["order.csv", "[0 2 4 1 3 5]", "seed"]
    columns = [{"file": saved("a,b\n1,0\n0,1", "two.csv").name, "column": name} for name in "ab"]
    two = {"dataset.classes": 2, "scenario.tasks": 1}
    [table] = plan_of(CIL, two, tables={"t": {"grid": {"scenario.class_order": columns}}}).experiment.tables
    assert [row.label for row in table.rows] == ["class_order=two.csv a", "class_order=two.csv b"]
    with pytest.raises(InputError, match="Put those under `across`"):
        plan_of(CIL, search={"space": orders})


def test_a_stream_is_trained_repeated_and_used_without_its_file(world, plan_of, stream, trained, tmp_path):
    plan = plan_of(stream("file_stream"), {"train.eval_every": 5})
    (tmp_path / "order.csv").unlink()
    run = pickle.loads(pickle.dumps(plan.table_runs[0]))  # as it reaches a worker
    assert [rows.tolist() for rows in world.context(run).loader.stream.tasks] == TASKS
    result, history = trained(plan, run)
    assert history.classes == [3, 0, 1]
    model = clsweep.load_model(run.id, store=plan.store.local_path())
    assert model.test_accuracy() == pytest.approx(result["metrics"]["a_last"])
    repetition = write_repetition(plan.store, result, tmp_path / "again")
    assert Plan(load_experiment(repetition), plan.store).table_runs[0].id == run.id


def test_a_row_is_the_same_image_in_any_subset_and_on_any_device(world, plan_of, stream, monkeypatch):
    monkeypatch.setattr(images, "room_for_images", lambda device: 1e9)
    loader = world.context(plan_of(stream("file_stream"), {"dataset.train_per_class": 4}).table_runs[0]).loader
    assert [rows.tolist() for rows in loader.stream.tasks] == [[14, 3, 13, 2, 1, 12], [15]]


def test_the_task_mask_allows_a_tasks_own_classes(world, plan_of, stream):
    loader = world.context(plan_of(stream("file_tasks")).table_runs[0]).loader
    loader.task = 1
    allowed = loader.update(torch.tensor([20]), "main", 10, (0,)).targets("task").allowed_C
    assert allowed.nonzero().flatten().tolist() == [1, 3]


def test_the_plan_counts_the_listed_samples(plan_of, stream):
    def work(tasks):
        plan = plan_of(stream("file_stream", tasks), {"train.eval_every": 24, "train.updates": 1})
        return estimate(plan, plan.table_runs[0]).own.updates, plan.experiment.notes

    updates, notes = work(TASKS)
    assert (updates, work([range(96)])[0]) == (2, 12)
    assert any("the stream has 10 samples" in note for note in notes)


def test_a_stream_that_does_not_fit_is_refused(plan_of, stream, saved, monkeypatch):
    monkeypatch.setattr(L2PSettings, "needs_new_classes_because", "it says so")
    assert plan_of(stream("file_tasks", [[0, 16], [32, 48]]), {"learner.name": "l2p"}).table_runs[0].tasks == 2
    for name, tasks, more, message in [
        ("file_tasks", TASKS, {"learner.name": "l2p"}, "whose classes recur, because it says so"),
        ("file_tasks", [[0, 16], [32]], {}, "task 2 has one class"),
        ("file_stream", [[1, 96]], {}, "numbered from 0 to 95"),
        ("file_stream", [[0], [90]], {"dataset.classes": 2}, "none of the samples of task 2"),
    ]:
        with pytest.raises(InputError, match=message):
            plan_of(stream(name, tasks), more)
    with pytest.raises(InputError, match="gives row 16 the class 'class0', and that image is of 'class1'"):
        plan_of({"scenario.name": "file_stream", "scenario.samples": str(saved("row,class\n15,0\n16,class0"))})


def test_the_list_of_samples_is_a_stream_and_is_never_overwritten(plan_of, tmp_path):
    plan, file = plan_of({"dataset.train_per_class": 1}), tmp_path / "samples.csv"
    write_sample_list(plan, plan.templates()[0].dataset, file)
    assert file.read_text().splitlines()[2].startswith("16,class1,")
    assert file.read_text().splitlines()[2].endswith("class1/00.png")
    whole = plan_of({"scenario.name": "file_stream", "scenario.samples": str(file)})
    assert whole.table_runs[0].scenario.listed.tasks == [list(range(0, 96, 16))]
    with pytest.raises(InputError, match="exists already"):
        write_sample_list(whole, whole.templates()[0].dataset, file)


def test_a_searchs_winner_names_the_file(plan_of, stream, tmp_path):
    plan = plan_of(stream("file_tasks"), search={"space": {"train.lr": [0.1, 0.2]}})
    search_state = SearchState.load(plan, plan.experiment.search)
    search_state.finalists = [Trial(1, {"train.lr": 0.2})]
    (winner := tmp_path / "winner.yaml").write_text(winner_file(search_state))
    assert (
        Plan(load_experiment(winner), plan.store).table_runs[0].id
        == search_state.final_runs(search_state.finalists[0])[0][0].id
    )
