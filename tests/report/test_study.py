import csv
import math

import pytest

from streamlab.errors import UserError
from streamlab.report.results import Results

MEMORY = {"memory": ["1MB", "2MB"]}


def test_medians_and_paired_speedups(results):
    # Repetitions differ far more than the algorithms do, so only pairing can find the factor.
    found = results(lambda label, _, r: 10.0**r * (2 if label == "b" else 1), baseline="a")
    b = found.summary.set_index("algorithm").loc["b"]
    assert (b.service_rate, b.service_rate_low, b.service_rate_high) == (11_000, 20, 2e6)
    assert (b.speedup, b.speedup_low, b.speedup_high, b.repetitions) == (2, 2, 2, 6)
    assert found.ok and len(found.trials) == 12


def test_less_of_a_cost_is_a_speedup(results):
    found = results(
        lambda label, *_: {"seconds": 4.0 if label == "a" else 1.0}, {"usual_plots": ["seconds"]}, baseline="a"
    )
    assert list(found.summary.speedup) == [1, 4]


@pytest.mark.parametrize("status", ["wrong", "failed", "timeout"])
def test_one_bad_repetition_withholds_its_point_everywhere(results, shown, status):
    def measure(label, at, repetition):
        if (label, at["memory"]) != ("b", "2MB"):
            return 100.0
        return {"service_rate": 777.0, "status": status if repetition == 3 else "ok", "error": "a reason"}

    claim = {"algorithm": "b", "versus": "a", "at_least": 1}
    found = results(measure, sweep=MEMORY, baseline="a", repetitions=8, claims=[claim])
    assert not found.ok
    assert list(found.summary.status) == ["ok", "ok", "ok", status]
    assert math.isnan(found.summary.service_rate[3]) and math.isnan(found.summary.speedup[3])
    assert list(found.claims.verdict) == ["holds", "undecided"]
    texts = [file.read_text() for file in found.write(formats=[]) if file.suffix != ".html"] + [shown(found)]
    assert not any("777" in text or "7.77" in text for text in texts)
    assert "a reason" in texts[-1]


def test_a_ratio_never_sets_a_steady_rate_against_an_overall_one(results, shown):
    def measure(label, *_):
        steady = label == "b"
        return {"service_rate": 90.0 if steady else 10.0, "overall_rate": 20.0 if steady else 10.0, "steady": steady}

    found = results(measure, baseline="a")
    assert list(found.summary.steady) == [False, True]
    assert list(found.summary.speedup) == [1, 2]
    assert "10†" in shown(found) and "2.00×†" in shown(found) and "steady state" in shown(found)


def test_notes_are_repeated_with_whom_they_concern(results, shown):
    found = results(lambda a, *_: {"service_rate": 1, "notes": "device: cached" + "; over budget" * (a == "b")})
    found.write(formats=[])
    figure = " ".join(text.get_text() for text in found.plot()[0].texts).replace("\n", " ")
    files = ("tables/summary.md", "tables/service_rate.tex", "tables/macros.tex", "report.html")
    for text in (shown(found), figure, *((found.folder / name).read_text() for name in files)):
        assert "Device: cached." in text and "For b: over budget." in text and "a: " not in text.replace("data: ", "")


def test_text_and_infinite_metrics(results):
    def measure(label, _, repetition):
        return {"level": "strong" if repetition > 1 else "complete", "seconds": math.inf if repetition > 2 else 1.0}

    summary = results(measure).summary
    assert (summary.level[0], summary.seconds[0], summary.seconds_low[0]) == ("complete, strong", math.inf, 1)


def test_swept_text_of_many_lines(results, shown):
    views = [f"SELECT *\nFROM {'t, ' * 30}{last}\n" for last in "uv"]
    found = results(lambda *_: 1.0, sweep={"view": views}, algorithms=["a"])
    assert list(found.summary.status) == ["ok", "ok"]
    assert "… (1)" in shown(found) and "… (2)" in shown(found)


def test_an_interrupted_run(results, shown):
    claim = {"algorithm": "a", "at_least": 1, "where": {"memory": "2MB"}}
    found = results(
        lambda a, at, r: 5.0 if (a, at["memory"], r) == ("a", "1MB", 1) else None, sweep=MEMORY, claims=[claim]
    )
    assert list(found.summary.status) == ["ok", "missing", "missing", "missing"]
    assert list(found.claims.verdict) == ["undecided"]
    assert "23 of 24 trials have not run" in shown(found)
    found.write(formats=[])
    assert "23 of 24" in (found.folder / "report.html").read_text()


@pytest.mark.parametrize("trial", [None, {"status": "failed", "error": "no luck"}, {"status": "skipped"}])
@pytest.mark.parametrize("sweep", [MEMORY, {}])
def test_a_folder_without_one_result(results, shown, trial, sweep):
    plots = [{"kind": kind} for kind in ("bar", "cdf", "series")] + [{"y": "speedup"}]
    claims = [{"algorithm": "b", "versus": "a", "at_least": 1}]
    found = results(lambda *_: trial, sweep=sweep, baseline="a", plots=plots, claims=claims)
    assert not any(file.parent.name == "figures" for file in found.write())
    assert found.plot() == [] and "Nothing to draw" in shown(found)
    assert list(found.verdicts.verdict) == ["undecided"] and found.summary.service_rate.isna().all()
    assert found.ok == (trial is None or trial["status"] == "skipped")


def test_only_files_that_were_written_are_deleted(results, tmp_path):
    found = results(lambda *_: 1.0, plots=[{"name": "old"}], claims=[{"algorithm": "a", "at_least": 1}])
    found.write(formats=["svg"])
    mine, outside = found.folder / "figures" / "mine.pdf", tmp_path / "outside.txt"
    mine.touch()
    outside.touch()
    listed = found.folder / ".written.json"
    listed.write_text(listed.read_text().replace("[", f'["../outside.txt", "{outside}", "trials.csv",'))
    edited = tmp_path / "edited.yaml"
    edited.write_text("{family: invented, algorithms: [a, b], plots: [{name: new}]}")
    Results(found.folder, edited).write(formats=["png"])
    assert {file.name for file in mine.parent.iterdir()} == {"mine.pdf", "new.png", "new.svg", "new.csv"}
    assert outside.exists() and (found.folder / "trials.csv").exists() and not (found.folder / "claims.csv").exists()


def test_writing_again_changes_no_byte(results):
    found = results(lambda _, at, r: float(r), sweep=MEMORY)
    first = {file: file.read_bytes() for file in found.write(formats=["pdf", "svg", "png"])}
    assert first == {file: file.read_bytes() for file in Results(found.folder).write()}


def test_summary_csv_is_the_frame(results):
    found = results(lambda a, at, r: r / 3 + len(a), sweep=MEMORY, algorithms=["a", "=cmd"])
    found.write(formats=[])
    rows = list(csv.DictReader((found.folder / "summary.csv").open()))
    assert [float(row["service_rate"]) for row in rows] == pytest.approx(list(found.summary.service_rate), rel=1e-6)
    assert [row["algorithm"] for row in rows[:2]] == ["a", "'=cmd"]


def test_a_mistake_in_the_edited_config_has_its_line(results):
    folder = results(lambda *_: 1.0, sweep=MEMORY).folder
    lines = (folder / "config.yaml").read_text().splitlines()
    (folder / "config.yaml").write_text("\n".join([*lines, "plots:", "  - {y: service_rat}"]))
    with pytest.raises(UserError, match=rf"line {len(lines) + 2}: .*did you mean 'service_rate'"):
        Results(folder)


def test_a_ratio_is_taken_within_a_host_and_unlike_hosts_are_named(results, shown):
    def measure(label, _, repetition):
        host = "slow" if (label, repetition) == ("b", 1) or repetition > 4 else "fast"
        return {"service_rate": {"slow": 1, "fast": 100}[host] * (2 if label == "b" else 1), "host": host}

    hosts = {"hosts": {"slow": {"cpu": "old"}, "fast": {"cpu": "new"}}, "tuned_on": ["fast"]}
    found = results(measure, hosts, baseline="a", repetitions=7)
    assert list(found.summary.loc[1, ["speedup", "speedup_low", "speedup_high"]]) == [2, 2, 2]
    for note in ("2 hosts of 2 kinds", "tuned on fast", "a lost host split, in 1 repetition"):
        assert note in shown(found)


def test_a_preparation_that_was_measured_once_has_no_interval(results, shown):
    def measure(label, _, repetition):
        return {"service_rate": 1, "prepare_seconds": {"a": 1.5, "b": 1.5 + repetition, "c": 0}[label]}

    claim = {"algorithm": "a", "metric": "prepare_seconds", "at_most": 2}
    found = results(measure, algorithms=["a", "b", "c"], table=["prepare_seconds"], claims=[claim])
    assert list(found.summary.prepare_seconds) == [1.5, 5, 0]
    assert list(found.summary.prepare_seconds_low.isna()) == [True, False, False]
    assert (list(found.claims.verdict), "was measured once" in shown(found)) == (["undecided"], True)
