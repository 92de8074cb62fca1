"""Validation, limits, overrides and the JSON schema of config files."""

import json
import resource

import jsonschema
import pytest
from snakemake.cli import parse_config

from ecostudy import InputError
from ecostudy.engine.design.config import check_config, load_config
from ecostudy.engine.schema import build_json_schema, format_reference_tables
from ecostudy.inputs.yaml_file import read_yaml
from tests.support.projects import (
    EXAMPLES,
    ROOT,
    build_occupancy_study,
    build_ricker_study,
    run_ecostudy,
)

SHIPPED_CONFIGS = [*sorted((ROOT / "config").rglob("*.yaml")), EXAMPLES / "plugins.yaml"]
INVALID_CONFIG = """\
name: ../outside
seed: 1
seed: 2
studies:
  a:
    kind: ricker
    replicats: 5
    criteria: [SMR]
    grid:
      noise_sd: [0.1, -1]
      series_lenght: 10
  b/c:
    kind: occupancy
    lambda_occupancy: lots
    replicates: true
"""
ALIAS_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{{', '.join(f'k{k}: *a{n - 1}' for k in range(9))}}}\n" for n in range(1, 12)
)
OVERSIZED_GRID = """studies: {a: {kind: occupancy, grid: {
  sites: {first: 2, last: 1001},
  truth: {first: 1, last: 1000},
  test_sites: {first: 2, last: 1001}}}}"""


def test_all_errors_are_reported_before_any_job(project):
    project.write_file("mine.yaml", INVALID_CONFIG)
    output = project.run(expected_status=2)
    for expected in [
        "line 1: name: '../outside' is not a usable name",
        "seed: this key is repeated on line 3",
        "line 7: studies.a.replicats: unknown key; did you mean 'replicates'?",
        "line 8: studies.a.criteria[1]: 'SMR' is not known; did you mean 'SRM'?",
        "line 10: studies.a.grid.noise_sd[2]: must be greater than 0",
        "line 11: studies.a.grid.series_lenght: unknown key; did you mean 'series_length'?",
        "line 12: studies.b/c: 'b/c' is not a usable name",
        "line 14: studies.b/c.lambda_occupancy: must be a valid number",
        "line 15: studies.b/c.replicates: must be a number, not true or false",
    ]:
        assert expected in output
    assert "Traceback" not in output
    assert [path.name for path in project.directory.iterdir()] == ["mine.yaml"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("studies:\n  a:\n\tkind: ricker\n", "mine.yaml, line 3: not valid YAML"),
        (ALIAS_BOMB, "exceeds the limit of 100,000 values"),
        ("a: &a [*a]", "exceeds the limit"),
        ("a: " + "[" * 5000, "not valid YAML"),
        (OVERSIZED_GRID, "expands to 1,000,000,000 settings; the limit"),
        ("", "is empty"),
        ("- 1", "must be a mapping"),
    ],
    ids=["tab", "alias bomb", "cycle", "deep", "huge grid", "empty", "list"],
)
def test_invalid_files_are_rejected_within_a_cpu_limit(project, text, expected):
    def limit_cpu_time():
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))

    project.write_file("mine.yaml", text)
    output = project.run(expected_status=2, preexec_fn=limit_cpu_time)
    assert expected in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ({"kind": "riker"}, "did you mean 'ricker'"),
        ({"replicates": 3}, "needs a kind"),
        (
            build_ricker_study(grid={"covariate_effect": 0.1}),
            "covariate_effect does not apply to model R",
        ),
        (
            build_ricker_study(grid={"model": "M", "initial_size": "equilibrium"}),
            "has no equilibrium",
        ),
        (build_ricker_study(grid={"growth_rate": 0}), "needs growth_rate > 0"),
        (build_ricker_study(grid={"noise_sd": [0.1, 0.1]}), "listed twice"),
        (build_ricker_study(grid={"noise_sd": []}), "at least one value"),
        (build_ricker_study(grid={"noise_sd": float("nan")}), "finite"),
        (build_ricker_study(criteria=["absent.py:f"]), "there is no file absent.py"),
        (
            build_ricker_study(criteria=[f"{EXAMPLES}/criterion.py:hanan_quinn"]),
            "did you mean 'hannan_quinn'",
        ),
        (build_occupancy_study(methods=[{"name": "<script>"}]), "not a usable name"),
        (build_occupancy_study(compare=[["em", "direkt"]]), "did you mean 'direct'"),
        (build_occupancy_study(grid={"sites": 10**9}), "exceeds the maximum"),
        ({"kind": "ibex", "data": "absent.txt"}, "there is no file absent.txt"),
    ],
)
def test_invalid_study_error_names_the_cause(study, expected):
    with pytest.raises(InputError, match=expected):
        check_config({"studies": {"a": study}})


@pytest.mark.parametrize("label", ["..", "shards", "<b>x</b>", "a{b}", "x;rm", "=1+1"])
def test_unsafe_labels_are_rejected(label):
    with pytest.raises(InputError):
        check_config({"studies": {label: build_ricker_study()}})


def test_yaml_numbers_ranges_and_blocks_are_parsed(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "studies:\n  no:\n    kind: ricker\n    replicates: 1e3\n    grid:\n      - {model:"
        " random_walk, noise_sd: {first: 0.1, last: 0.3, step: 0.1}, series_length: 010}\n      -"
        " {model: random_walk, noise_sd: [0.3, 1e-4], series_length: 10}\n"
    )
    config = load_config(path)
    experiment = config.experiments["no"]
    assert (config.run.name, experiment.config.replicates) == ("mine", 1000)
    assert [(setting.noise_sd, setting.series_length) for setting in experiment.settings] == [
        (0.1, 10),
        (0.2, 10),
        (0.3, 10),
        (1e-4, 10),
    ]


def test_omitted_keys_default_to_the_papers_values():
    explicit = load_config(ROOT / "config/config.yaml").experiments
    minimal = check_config({"studies": {kind: {"kind": kind} for kind in ("ricker", "occupancy")}})
    for kind, experiment in minimal.experiments.items():
        assert experiment.settings == explicit[kind].settings
        assert experiment.config.replicates == explicit[kind].config.replicates


@pytest.mark.slow
@pytest.mark.parametrize("path", SHIPPED_CONFIGS, ids=lambda path: path.stem)
def test_shipped_configs_match_the_schema_and_round_trip(path):
    jsonschema.validate(read_yaml(path).data, build_json_schema())
    resolved = load_config(path).dump_resolved()
    assert check_config(resolved).dump_resolved() == resolved


def test_the_schema_rejects_a_misspelt_factor():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"studies": {"a": build_ricker_study(grid={"noise": 1})}}, build_json_schema()
        )


@pytest.mark.slow
def test_the_planned_cost_of_averaging_grows_with_the_number_of_subsets(project):
    studies = {
        f"covariates{count}": {
            "kind": "occupancy",
            "methods": "aicc_average",
            "grid": {"covariates": count},
        }
        for count in (4, 6)
    }
    lines = project.configure(studies).run_subcommand("plan").splitlines()
    small_cost, large_cost = (
        float(line.split()[-1]) for line in lines if line.startswith("covariates")
    )
    assert large_cost / small_cost > 4**6 / 4**4


def test_nested_overrides_merge_as_in_snakemake(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "studies:\n"
        "  1: {kind: ricker, criteria: [SRM, AIC], grid: &grid {model: R, noise_sd: 0.1}}\n"
        "  b: {kind: ricker, grid: *grid}\n"
    )
    overrides = parse_config(["studies={1: {criteria: [BIC], grid: {noise_sd: [0.2, 0.3]}}}"])
    original, merged = (load_config(path, options).dump_resolved() for options in ({}, overrides))
    assert merged["studies"]["b"] == original["studies"]["b"]
    original["studies"]["1"]["criteria"] = ["BIC"]
    original["studies"]["1"]["grid"][0]["noise_sd"] = [0.2, 0.3]
    assert merged == original


def test_the_committed_schema_and_reference_are_current():
    """`make reference` regenerates them."""
    assert json.loads((ROOT / "config/schema.json").read_bytes()) == json.loads(
        run_ecostudy("schema")
    )
    assert format_reference_tables() in (ROOT / "docs/config.md").read_text(encoding="utf-8")
