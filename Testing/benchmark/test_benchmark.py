from benchmarks.measuring import Result, measure
from benchmarks.plan import GROW, STOCK, Case, select
from benchmarks.report import checks, report


def test_a_chosen_feature_brings_its_peer():
    assert select(["organs-update"], ["peer", "api"], ["small"], everything=False) == [
        Case(GROW, "peer", "small"),
        Case("organs-update", "api", "small"),
    ]
    assert len(select(["bone:"], ["cli"], ["small"], everything=True)) == 6


def test_targets_are_judged_in_the_right_direction():
    command = Case("bone", "cli", "body")
    results = {Case(STOCK, "peer", "body"): Result(30, 1), command: Result(10, 1.2)}
    assert [(check.value, check.met) for check in checks(command, results)] == [(3, False), (1.2, True)]
    assert "| 3.00 | at least 4 | **no** |" in " ".join(report(results).split())


def test_a_command_is_measured_in_its_own_process():
    result = measure(Case("help", "cli", "small"))
    assert result.seconds > 0 and result.blocked_s is None
