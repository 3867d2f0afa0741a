from types import SimpleNamespace

import numpy as np
from kit import XYZ

from ethoedge.analysis.cutting import cut_windows
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.adaptation import self_labelling
from ethoedge.training.adaptation.species_pair import draw_labels


def test_a_common_behaviour_with_no_label_is_not_labelled_as_its_neighbour(known_csv, monkeypatch):
    monkeypatch.setattr(self_labelling, "_FAR_RADII", np.inf)  # as for a behaviour that is not far from the rest
    data = cut_windows(read_study(known_csv), SignalSpec(XYZ, 25, 50), overlap=1)
    names = np.where(data.labelled, np.array(data.classes)[data.labels], "")
    few = draw_labels(data.with_classes(["grazing", "resting"]), 10, np.random.default_rng(0))
    takes_walking_for_grazing = np.column_stack([names != "resting", names == "resting"]).astype(float)
    model = SimpleNamespace(
        sample=few, chances=lambda _: takes_walking_for_grazing, description=SimpleNamespace(multi_label=False)
    )
    self_labelling.label_own_sample(model)
    assert model.sample.labelled[names == "walking"].mean() < 0.05
    assert model.sample.labelled[(names == "grazing") | (names == "resting")].mean() > 0.55


def test_windows_near_a_label_are_trusted_before_those_that_the_model_is_sure_of(known_csv, monkeypatch):
    monkeypatch.setattr(self_labelling, "_FAR_RADII", np.inf)
    monkeypatch.setattr(self_labelling, "_LABELS_MISSED", np.inf)  # as for a behaviour too rare to be missed
    data = cut_windows(read_study(known_csv), SignalSpec(XYZ, 25, 50), overlap=1)
    data = data[data.labelled]
    names = np.array(data.classes)[data.labels]
    kept = (names != "walking") | (np.cumsum(names == "walking") <= 40)
    names = names[kept]
    few = draw_labels(data[kept].with_classes(["grazing", "resting"]), 10, np.random.default_rng(0))
    of_grazing = np.select([names == "walking", names == "grazing"], [0.99, 0.8], 0.1)
    chances = np.column_stack([of_grazing, 1 - of_grazing])
    model = SimpleNamespace(sample=few, chances=lambda _: chances, description=SimpleNamespace(multi_label=False))
    self_labelling.label_own_sample(model)
    assert not model.sample.labelled[names == "walking"].any()
    assert model.sample.labelled[names == "grazing"].mean() > 0.6
