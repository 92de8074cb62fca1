"""What `--out` and `save` record, how they label figures, and how they fail."""

import hashlib
import json
import resource
import shlex
import shutil

import pandas as pd
import pytest
from matplotlib.figure import Figure

import ecostudy
from ecostudy import InputError
from ecostudy.interface import format_option, use_command_line
from tests.support.projects import EXAMPLES
from tests.support.projects import run_ecostudy as run_command

SURVEY, CENSUS = EXAMPLES / "simulated_survey.csv", EXAMPLES / "simulated_census.csv"
ANALYSES = {
    "fit": (ecostudy.fit_occupancy, SURVEY, {"occupancy": "elev", "seed": 7}),
    "flexible": (ecostudy.fit_occupancy, SURVEY, {"occupancy": "elev", "model": "splines"}),
    "comparison": (ecostudy.compare_occupancy, SURVEY, {"occupancy": ["1", "elev"]}),
    "census": (ecostudy.select_model, CENSUS, {"covariates": ["snow"], "bootstrap": 99}),
    "populations": (
        ecostudy.select_models,
        EXAMPLES / "simulated_herds.csv",
        {"by": "herd", "bootstrap": 99},
    ),
}


def read_provenance(directory):
    return json.loads((directory / "result.json").read_text())["provenance"]


def read_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def saved_figures(monkeypatch):
    """The figures passed to `savefig`, which is mocked to write empty files."""
    figures = []

    def record_figure(figure, path, **options):
        figures.append(figure)
        path.touch()

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return figures


@pytest.mark.parametrize("kind", ANALYSES)
@pytest.mark.usefixtures("saved_figures")
def test_every_result_records_the_bytes_read_its_options_and_the_version(kind, tmp_path):
    analyse, example, options = ANALYSES[kind]
    path = shutil.copy(example, tmp_path / "data.csv")
    result = analyse(path, **options)
    path.write_text("edited after the analysis")
    result.save(tmp_path / "out")
    provenance = read_provenance(tmp_path / "out")
    assert provenance["inputs"] == [{"name": str(path), "sha256": compute_sha256(example)}]
    assert provenance["options"].items() >= (options | {"missing": []}).items()
    assert provenance["ecostudy_version"] == ecostudy.__version__
    assert provenance["command"] is None


@pytest.mark.usefixtures("saved_figures")
def test_joined_and_predicted_files_are_recorded_beside_a_data_frame(tmp_path):
    survey, sites = pd.read_csv(SURVEY), tmp_path / "sites.csv"
    survey[["site", "elev"]].to_csv(sites, index=False)
    new_sites = tmp_path / "new.csv"
    new_sites.write_text("elev\n500\n900\n")
    fit = ecostudy.fit_occupancy(survey.drop(columns="elev"), occupancy="elev", join=sites)
    fit.save(tmp_path / "out", predictions=fit.predict(new_sites))
    provenance = read_provenance(tmp_path / "out")
    expected = [{"name": str(path), "sha256": compute_sha256(path)} for path in (sites, new_sites)]
    assert provenance["inputs"] == expected
    assert provenance["options"]["frame"].startswith("DataFrame of 200 rows")


@pytest.mark.slow
def test_the_recorded_command_repeats_the_analysis(tmp_path):
    label = "count=Adults, 'all' $ites"
    run_command("census", CENSUS, "--out", "my results", "--label", label, directory=tmp_path)
    directory = tmp_path / "my results"
    expected, command = read_contents(directory), read_provenance(directory)["command"]
    shutil.rmtree(directory)
    run_command(*shlex.split(command)[1:], directory=tmp_path)
    assert read_contents(directory) == expected


def test_labels_replace_axis_titles_and_category_names(tmp_path, saved_figures):
    fit = ecostudy.fit_occupancy(SURVEY, occupancy="elev + habitat")
    labels = {"Elev": "Elevation (m)", "occupancy probability": "ψ", "scrub": "Heath"}
    fit.save(tmp_path, labels=labels)
    elevation, habitat = saved_figures[0].axes
    assert (elevation.get_xlabel(), elevation.get_ylabel()) == ("Elevation (m)", "ψ")
    assert [tick.get_text() for tick in habitat.get_xticklabels()] == ["forest", "meadow", "Heath"]
    assert habitat.get_xlabel() == "habitat"


@pytest.mark.usefixtures("saved_figures")
def test_a_label_that_matches_no_axis_is_rejected_and_nothing_is_replaced(tmp_path):
    selection = ecostudy.select_model(CENSUS)
    selection.save(tmp_path)
    expected = read_contents(tmp_path)
    with pytest.raises(InputError, match="no axis is labelled 'counts'; did you mean 'count'"):
        selection.save(tmp_path, labels={"counts": "Adults"})
    assert read_contents(tmp_path) == expected


@pytest.mark.slow
def test_a_write_that_fails_names_the_directory_and_keeps_the_earlier_analysis(tmp_path):
    directory = tmp_path / "out"
    run_command("census", CENSUS, "--out", directory)
    expected = read_contents(directory)

    def limit_file_size():  # the tables fit, and the figure does not
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    arguments = ["census", CENSUS, "--covariates", "snow", "--out", directory]
    output = run_command(*arguments, expected_status=2, preexec_fn=limit_file_size)
    assert output == f"ecostudy: {directory}: File too large\n"
    assert read_contents(directory) == expected


@pytest.mark.parametrize(
    ("arguments", "python", "command_line"),
    [
        (["date_order"], "`date_order`", "--date-order"),
        (["site", "valley", "plot id"], "site=['valley', 'plot id']", "--site valley 'plot id'"),
        (["delay", 2], "delay=2", "--delay 2"),
        (["interactions", False], "interactions=False", "--no-interactions"),
        (["out"], "save()", "--out"),
    ],
)
def test_an_option_is_named_as_its_interface_writes_it(arguments, python, command_line):
    with use_command_line([]):
        assert format_option(*arguments) == command_line
    assert format_option(*arguments) == python
