"""`clsweep check` passes the manual's examples, and names what is wrong with spoilt ones."""

import pytest
from typer.testing import CliRunner

from clsweep.check import two_workers
from clsweep.check.harness import Harness, RunFailed
from clsweep.check.properties import Properties
from clsweep.check.subjects import subjects_of
from clsweep.check.tracing import trace
from clsweep.cli import app
from clsweep.errors import InputError
from tests.examples import example, saved
from tests.kit import ONLINE

QUICK = ONLINE | {"train.updates": 1, "train.augment": "none", "learner.blocks": 1}
EDITS = "    def edits(self, batch: Batch) -> list[LowRank]:\n"


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return Harness(tmp_path_factory.mktemp("bench"), [])


def spoilt(harness, folder, init="", methods="", top=""):
    text = example("lora.py").replace(f"\n{EDITS}", f"        {init}\n\n{EDITS}") + methods + top
    return Properties(harness, harness.run(QUICK | {"learner.name": saved(folder, "lora.py", text)}))


@pytest.mark.slow
def test_the_manuals_learner_scenario_and_metric_pass(tmp_path):
    (tmp_path / "mine.py").write_text("\n".join(map(example, ["lora.py", "spread.py", "recurring.py", "weakest.py"])))
    result = CliRunner().invoke(app, ["check", str(tmp_path / "mine.py")])
    assert result.exit_code == 0, result.output
    assert result.output.count("It is the same on one worker and on two") == 4
    assert result.output.count("It learns") == 3
    assert "WeakestClass, a metric" in result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("init", "change", "named"),
    [
        ("self.bytes = bytearray(1)", "self.bytes.append(0); self.ups.mul_(1 - 1 / len(self.bytes))", "self.bytes"),
        ("self.own = torch.Generator()", "self.ups.add_(torch.rand((), generator=self.own))", "self.own"),
        ("", "SEEN.append(0); self.ups.div_(len(SEEN))", "SEEN"),
    ],
)
def test_state_that_no_checkpoint_holds_is_named_with_its_hook(harness, tmp_path, init, change, named):
    hook = f"    def after_update(self, encoded, targets):\n        {change}\n"
    finding = spoilt(harness, tmp_path, init, hook, "SEEN = []\n").resumes()
    assert not finding.passed
    assert f"`after_update` changes {named}, which no checkpoint holds" in finding.text


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_nan_that_stands_still_is_not_taken_for_a_change(harness, tmp_path, dtype):
    unknown = f"torch.full((2,), torch.nan, dtype=torch.{dtype})"
    init = f"self.kept, self.unsaved, self.none = nn.Buffer({unknown}), {unknown}, nn.Buffer(torch.zeros(0, 3))"
    traces = trace(harness, spoilt(harness, tmp_path, init).run)
    assert (traces.written_by_sample, traces.unsaved) == ({}, {})


@pytest.mark.slow
def test_a_generator_with_no_seed_is_found(harness, tmp_path):
    hook = "    def end_task(self, task):\n        self.ups.add_(random.SystemRandom().random())\n"
    finding = spoilt(harness, tmp_path, "", hook, "import random\n").is_isolated()
    assert not finding.passed
    assert "does not even repeat alone: the tensor" in finding.text


def test_a_learner_that_cannot_learn_is_told_which_parameters_get_no_gradient(harness, tmp_path):
    properties = spoilt(harness, tmp_path, "", "    def loss(self, encoded, targets):\n        return self.ups.sum()\n")
    finding = properties.learns(properties.run)
    assert not finding.passed
    assert "No gradient ever reaches downs, head.bias, head.weight" in finding.text


def test_an_error_shows_its_whole_traceback(harness, tmp_path):
    methods = "    def logits(self, encoded):\n        return encoded @ encoded\n"
    with pytest.raises(
        RunFailed, match=r"(?s)in logits: return encoded @ encoded.*Traceback.*lora\.py., line \d+, in loss.*in logits"
    ):
        spoilt(harness, tmp_path, "", methods).trains()


@pytest.mark.slow
def test_what_makes_two_workers_differ_is_named(harness, tmp_path):
    encode = "    def encode(self, batch):\n        features = super().encode(batch)\n        "
    faults = {
        "the features of one sample depend on the others": "return features - features.mean(dim=0)\n",
        "`encode` draws random numbers": "return nn.functional.dropout(features, 0.5, self.training)\n",
        "`encode` writes mean": "self.mean.lerp_(features.mean().detach(), 0.5 * self.training); return features\n",
    }
    init = "self.mean = nn.Buffer(torch.zeros(()))"
    each = [spoilt(harness, tmp_path / str(at), init, encode + body) for at, body in enumerate(faults.values())]
    with two_workers.training([properties.run for properties in each], store := harness.store()) as workers:
        findings = [properties.splits(store, lambda: [worker.wait() for worker in workers]) for properties in each]
    for words, finding in zip(faults, findings, strict=True):
        assert not finding.passed
        assert words in finding.text


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("gone.py", "cannot read"),
        ("empty.py", "does not define any subclass"),
        ("empty.py:X", "X as a"),
        ("mpv", "'mvp'"),
    ],
)
def test_what_names_nothing_to_check_is_refused(tmp_path, monkeypatch, written, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.py").write_text("X = 1\n")
    with pytest.raises(InputError, match=message):
        subjects_of(written)
