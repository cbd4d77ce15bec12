"""A file as people save or type it means the same as a clean one, or is refused with its line and the cause."""

import json

import pytest

from tests.experiment.views import labels, meaning, values

CLEAN = """\
name: γ study
learner: {name: mvp, gamma: 1.5, mask: false}
scenario: si_blurry
train:
  lr: 0.001
  buffer: 1000
  logit_mask: batch
seeds: [3]
tables:
  t:
    rows:
      Base: {learner.gsf: false, learner.afs: false}
      Half: {learner.gsf: false, learner.afs: true}
    metrics: [a_auc, a_last]
    extremes: true
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_line_ends(load, refusal, encoding, newline):
    assert meaning(load(CLEAN.replace("\n", newline).encode(encoding))) == meaning(load(CLEAN))
    assert refusal(CLEAN.replace("lr:", "lrr:").replace("\n", newline).encode(encoding)).startswith("e.yaml:5: ")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_refused(refusal, encoding):
    assert refusal(CLEAN.encode(encoding)).startswith("e.yaml is not text")


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *(("0.001", each) for each in ("1e-3", "1E-3", "1.0e-03", ".001", "+0.001", "'0.001'", '" 1e-3 "')),
        *(("1000", each) for each in ("1e3", "'1e3'", '"1000"', "1000.0", "1_000")),
        *(("mask: false", f"mask: {each}") for each in ("False", "FALSE", "no", "off", "'false'")),
        *(("[3]", each) for each in ("3", "'3'", "['3']", "[3,]", "\n- 3")),
        *(("si_blurry", each) for each in ("Si-Blurry", "SIBLURRY", "si blurry", "{NAME: si_blurry}")),
        ("mvp", "MVP"),
        ("batch", "Batch"),
        ("train:\n  lr", "Train:\n  LR"),
        ("tables:\n  t:\n    rows", "TABLES:\n  t:\n    Rows"),
        ("[a_auc, a_last]", "A_AUC, a_last"),
        ("extremes: true", "extremes: 'True'"),
        ("learner.gsf: false, learner.afs: false", "Learner: {GSF: false}, learner.AFS: false"),
        ("  lr: 0.001\n", "  lr:\t0.001\t# the paper's\t\n\t\n\t# more\n"),
        ("  lr: ", "\xa0\xa0lr:\xa0"),
        (", ", ",\xa0"),
        ("name: γ", "%YAML 1.2\n---\nname: γ"),
    ],
)
def test_spellings(load, clean, typed):
    assert clean in CLEAN
    assert meaning(load(CLEAN.replace(clean, typed))) == meaning(load(CLEAN))


@pytest.mark.parametrize(
    "half",
    [
        "{<<: *base, learner.afs: true}",
        "{learner.afs: true, <<: *base}",
        "{<<: *base, learner: {afs: true}}",
        "{<<: *base, Learner.AFS: true}",
        "{<<: [{learner.afs: true}, *base]}",
        "&base {learner.gsf: false}",
    ],
)
def test_a_mappings_own_keys_win_over_merged_ones(load, half, recwarn):
    text = CLEAN.replace("Base: ", "Base: &base ").replace("{learner.gsf: false, learner.afs: true}", half)
    assert meaning(load(text)) == meaning(load(CLEAN))
    assert not recwarn


def test_merged_rows_keep_their_baseline_first(load):
    text = "tables: {t: {rows: &rows {Base: {}, A: {}}}, u: {rows: {<<: *rows, B: {}}}}"
    assert labels(load(text).tables[1].rows) == ["Base", "A", "B"]


def test_overriding_an_anchor_leaves_its_aliases(load):
    text = "tables: {t: {rows: {A: &a {train.lr: 1}, B: *a}}}"
    assert values(load(text, "tables.t.rows.A.train.lr=2"), "train.lr") == [2, 1]


def test_json_is_yaml(load):
    assert load(json.dumps({"name": "γ 🙂", "seeds": [1]}, indent="\t")).name == "γ 🙂"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("my data/a b.zip", "{folder}/my data/a b.zip"),
        ("./a/../b/", "{folder}/b"),
        ("~/my data", "{folder}/home/my data"),
        ("file:///data/a", "/data/a"),
        ("2024", "{folder}/2024"),
        ("s3://Bucket/A b", "s3://Bucket/A b"),
    ],
)
def test_a_path_starts_at_the_files_folder(load, tmp_path, monkeypatch, written, meant):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert values(load(f"dataset.source: {written}"), "dataset.source") == [meant.format(folder=tmp_path)]


@pytest.mark.parametrize("name", ["a b", "run #2", "a: b", "*all", "it's", "a=b", "#1", "-"])
def test_a_path_on_the_command_line_is_literal_and_starts_at_the_working_folder(load, tmp_path, monkeypatch, name):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    assert values(load("seeds: 1", f"dataset.source={name}"), "dataset.source") == [f"{tmp_path}/cwd/{name}"]


def test_a_backbone_keeps_its_letter_case_only_as_a_path(load, tmp_path):
    (tmp_path / "My ViT").mkdir()
    experiment = load("tables: {t: {grid: {backbone: [My ViT, Facebook/DINOv2-small, 's3://B/ViT']}}}")
    assert values(experiment, "backbone.name") == [f"{tmp_path}/My ViT", "facebook/dinov2-small", "s3://B/ViT"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [("[1,2]", [1, 2]), ("[1,2,3, 4]", [1, 2, 3, 4]), ("[0.5,1,2]", [0.5, 1, 2]), ("[1,2.5, 3]", [1, 2.5, 3])],
)
def test_a_list_needs_no_spaces(load, written, meant):
    assert values(load(f"tables: {{t: {{grid: {{learner.gamma: {written}}}}}}}"), "learner.gamma") == meant


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("train: {lr: 1}\ntrain: {updates: 1}", "'train' is given twice; the first is at e.yaml:2"),
        ("train: {lr: 1,\n  LR: 2}", "given twice; the first is at e.yaml:2"),
        ("train: {lr: 1}\ntrain.lr: 2", "'train.lr' is given twice; the first is at e.yaml:2"),
        ("learner: mvp\nlearner.name: l2p", "given twice"),
        ("seeds: 1\nSeeds: 2", "given twice"),
        ("resources: {workers: 1}\nresources.workers: 2", "given twice"),
        ("resources.workers: 1\nresources: {workers: 2}", "given twice"),
        ("train:\n\tlr: 1", "a tab is used to indent"),
        ("train:\n  lr: 1\n\tupdates: 1", "a tab is used to indent"),
        ("train:\n  lr: 0,005", "without a comma"),
        ("train: {lr: 0,005}", "without a comma"),
        ("train: {lr: 2,5e-3, updates: 1}", "without a comma"),
        ("train: {buffer: 2,000}", "without a comma"),
        *(
            (f"tables.t.grid.learner.gamma: {each}", "without a comma")
            for each in ("[0,5, 1,5]", "[0,5, 1, 1,5]", "[0,05]", "[500, 2,000]", "['0,5']")
        ),
        *(
            (each, "not a percentage: write 0.1.")
            for each in ("scenario.blurry_ratio: 10%", "scenario.blurry_ratio: 10", "search.validation: 10 %")
        ),
        *((f"seeds: {each}", "a list in brackets") for each in ("1,2", "1, 2, 3", "1-5", "1 2", "1..5")),
        ("train: {lr:0.1}", "a colon and a space"),
        ("train: {lr=0.1}", "a colon and a space"),
        ("description: MVP: an ablation", "quote text"),
        ('dataset.source: "C:\\Users\\me"', "single quotes"),
        ("```", "Markdown fence"),
        ("train: {lr: 1\nseeds: 1", "from line 2"),
    ],
)
def test_what_is_ambiguous_is_refused_at_its_last_line(refusal, typed, cause):
    message = refusal(f"name: typed\n{typed}\n")
    assert message.startswith(f"e.yaml:{typed.count(chr(10)) + 2}: ") and cause in message


def test_a_legacy_code_page_is_read_and_a_control_character_is_refused_at_its_line(load, refusal):
    assert load("seeds: 1\r\nname: café".encode("cp1252")).name == "café"
    assert refusal("seeds: 1\r\nname: a\x07").startswith("e.yaml:2: this is not plain text")
