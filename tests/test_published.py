"""The bundled campaign on the real Yeast and Scene files, against the published figures."""

import pytest

import oplbench


@pytest.fixture(autouse=True)
def files_at_hand(real):
    real("yeast")
    real("scene")


def expected_costs(algorithm, lake, **options):
    campaign = oplbench.Campaign.load("yeast-scene", {"algorithms": [algorithm]})
    frame = oplbench.run(campaign, lake=lake, progress=False, **options).table.frame
    assert (frame["n"] == 10).all()
    assert (frame["note"] == "").all()
    return frame.query("metric == 'expected_cost'").set_index("dataset")["mean"].to_dict()


def test_the_logger_is_the_published_one(lake):
    published = {"yeast": 5.58, "scene": 1.51}
    assert expected_costs("logger", lake, ray=False) == pytest.approx(published, rel=0.05)


@pytest.mark.slow
def test_vrcrm_tuned_without_labels_beats_its_paper(lake):
    found = expected_costs({"name": "vrcrm", "model": "mlp"}, lake)
    assert found["yeast"] <= 3.78
    assert found["scene"] <= 0.90
