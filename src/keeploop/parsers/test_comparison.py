"""Compares a run's test results with the baseline's: by name, or by count where the names vary between runs."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping

from keeploop.model.baseline import UNNAMED_TEST_PREFIX, GuardBaseline


def has_generated_name_candidates(names: Iterable[str]) -> bool:
    """Return whether any of `names` could contain a UUID, a time, an address or a generated parameter."""
    return any(re.search(r"[\d\[]", name) for name in names if not name.startswith(UNNAMED_TEST_PREFIX))


def find_variable_prefixes(names: Collection[str], other_names: Collection[str]) -> list[str]:
    """Return the constant prefix of each test name that differs between two runs of the same code.

    A name that is only in `names` is paired with the most similar name that is only in `other_names`. If there is
    none, tests were lost and not renamed, so the result is empty.
    """
    added_names = sorted(set(other_names).difference(names))
    prefixes = set()
    for name in set(names).difference(other_names) if added_names else ():
        index = bisect_left(added_names, name)
        neighbors = added_names[max(0, index - 1) : index + 1]
        common_prefix = max((_get_common_prefix(name, neighbor) for neighbor in neighbors), key=len)
        prefixes.add(_remove_variable_suffix(common_prefix))
    return sorted(prefixes)


def list_regressions(baseline: GuardBaseline, results: Mapping[str, bool], exit_code: int) -> list[str]:
    """Return the tests of `baseline` that did not pass in `results`, or else a description of each count that fell.

    A missing test is no regression if its name can vary, as many tests with its prefix pass as before, and no more
    tests fail or are skipped.
    """
    prefixes = _list_counted_prefixes(baseline, results)
    named_regressions = [
        name
        for name in baseline.passed_tests
        if not results.get(name) and (name in results or not name.startswith(prefixes))
    ]
    if named_regressions or not prefixes or not baseline.passed_tests:
        return named_regressions

    passed_tests = [name for name, has_passed in results.items() if has_passed]
    regressions = []
    for prefix in prefixes:
        expected_count = sum(name.startswith(prefix) for name in baseline.passed_tests)
        lost_count = expected_count - sum(name.startswith(prefix) for name in passed_tests)
        if lost_count > 0:
            regressions.append(f"{lost_count} of {expected_count} tests" + (f" named {prefix}*" if prefix else ""))
    excess_count = (len(results) - len(passed_tests)) - (baseline.test_count - len(baseline.passed_tests))
    if excess_count > 0 and not regressions:
        regressions.append(f"{excess_count} more than at the baseline")
    if exit_code and baseline.exit_code and baseline.failed_tests and not regressions:
        return list_new_failures(baseline, results)  # one test may have broken while another was fixed
    return regressions


def list_new_failures(baseline: GuardBaseline, results: Mapping[str, bool]) -> list[str]:
    """Return the failed or skipped tests in `results` that have a constant name which `baseline` does not have."""
    known_tests = {*baseline.passed_tests, *baseline.failed_tests}
    prefixes = (UNNAMED_TEST_PREFIX, *filter(None, baseline.variable_prefixes))
    return [
        name
        for name, has_passed in results.items()
        if not has_passed and name not in known_tests and not name.startswith(prefixes)
    ]


def _list_counted_prefixes(baseline: GuardBaseline, results: Mapping[str, bool]) -> tuple[str, ...]:
    """Return the baseline's variable prefixes, and the empty prefix if either run left a passed test unnamed."""
    passed_tests = (*baseline.passed_tests, *(name for name, has_passed in results.items() if has_passed))
    has_unnamed_tests = any(name.startswith(UNNAMED_TEST_PREFIX) for name in passed_tests)
    return tuple(dict.fromkeys([*baseline.variable_prefixes, *([""] if has_unnamed_tests else [])]))


def _get_common_prefix(name: str, other_name: str) -> str:
    differing_indexes = (index for index, pair in enumerate(zip(name, other_name, strict=False)) if pair[0] != pair[1])
    return name[: next(differing_indexes, len(other_name))]


def _remove_variable_suffix(common_prefix: str) -> str:
    """Cut `common_prefix` where two generated values may agree by chance: in a partial word, a date or an address."""
    scope, separator, name = common_prefix.rpartition("::")
    function_name, bracket, _ = name.partition("[")
    if bracket:
        return scope + separator + function_name + bracket
    constant_length = 0
    for word in re.finditer(r"[^\W_]+", name):
        constant_length = word.start()
        if word.end() == len(name) or any(map(str.isdigit, word[0])):
            break
    else:
        constant_length = len(name)
    return scope + separator + name[:constant_length]
