"""The manual's commands run and print what it shows, and its links resolve."""

import doctest
import re
import shlex
import subprocess

import pytest

from examples import make_data
from tests.support.projects import EXAMPLES, ROOT, run_ecostudy

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}


def find_code_blocks(language_pattern):
    """Return (page, code, expected output) for each fenced block whose language matches."""
    fence_pattern = rf"```(?:{language_pattern})\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    return [
        (page, *groups)
        for page, text in PAGES.items()
        for groups in re.findall(fence_pattern, text, re.S)
    ]


def find_commands(*prefixes):
    """Return (arguments, expected output) for each shell command that starts with a prefix."""
    cases = []
    for page, block, expected in find_code_blocks("sh|console"):
        for line in block.replace("\\\n", "").splitlines():
            arguments = shlex.split(line.removeprefix("$ "), comments=True)
            if " ".join(arguments).startswith(prefixes):
                cases.append(pytest.param(arguments, expected, id=f"{page}-{len(cases)}"))
    assert cases
    return cases


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """A temporary working directory with the examples, and mine.yaml from docs/config.md."""
    for name in ("examples", "config", "profiles"):
        (tmp_path / name).symlink_to(ROOT / name)
    (config_text,) = (
        text for _, text, _ in find_code_blocks("yaml") if text.startswith("# mine.yaml")
    )
    (tmp_path / "mine.yaml").write_text(config_text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "expected"), find_commands("ecostudy census", "ecostudy occupancy")
)
def test_analysis_output_matches_the_manual(arguments, expected, project_directory):
    actual = run_ecostudy(*arguments[1:], directory=project_directory)
    if {"--check", "--statistic", "--model"} & set(arguments):
        # On another processor a refit or a tree may differ, so digits are not compared.
        expected, actual = (re.sub(r"[-\d.\s]+", " ", text) for text in (expected, actual))
    for excerpt in expected.split("…"):
        assert excerpt.strip() in actual


@pytest.mark.parametrize(
    ("arguments", "expected"), find_commands("snakemake", "ecostudy run", "ecostudy plan")
)
def test_workflow_configs_are_valid(arguments, expected, project_directory):
    """Each config is only planned here. Other tests run them, the large ones at reduced size."""
    config = arguments[arguments.index("--configfile") :][:2] if "--configfile" in arguments else []
    assert "Jobs to run" in run_ecostudy("plan", *config, directory=project_directory)
    if "--profile" in arguments:
        profile = arguments[arguments.index("--profile") + 1]
        assert (project_directory / profile / "config.yaml").is_file()


@pytest.mark.parametrize(("arguments", "expected"), find_commands("make"))
def test_make_targets_exist(arguments, expected):
    subprocess.run([*arguments, "--dry-run"], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize(
    "code",
    [code for _, code, _ in find_code_blocks("python") if code.startswith("import")],
    ids=len,
)
def test_standalone_python_examples_run(code, project_directory):
    exec(code, {})


@pytest.mark.parametrize("session", [code for _, code, _ in find_code_blocks("pycon")], ids=len)
def test_python_sessions_match_their_output(session, monkeypatch):
    if "results/paper" in session and not (ROOT / "results/paper/report.html").exists():
        pytest.skip("it reads the default run; `make` writes that")
    monkeypatch.chdir(ROOT)
    examples = doctest.DocTestParser().get_doctest(session, {}, "manual", None, 0)
    assert not doctest.DocTestRunner().run(examples).failed


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            anchors = [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
            assert anchor in anchors, f"{target}#{anchor}"


def test_example_files_match_their_generator(tmp_path):
    make_data.write_examples(tmp_path)
    for path in tmp_path.iterdir():
        assert path.read_text() == (EXAMPLES / path.name).read_text()
