"""The release's JSON keys, flags, journal keys, TSV headers and status events still exist. Additions are allowed."""

import pytest
from compatibility import harness, scenarios
from compatibility.contracts import find_key_differences, find_value_differences

RELEASED_COMMANDS = harness.read_recording("command-parameters")


@pytest.fixture(scope="module")
def current_commands():
    return harness.read_command_parameters(harness.CURRENT_SOURCE_ROOT)


def test_json_output_of_new_campaign_has_released_keys(scenario_results):
    expected, actual = scenario_results
    assert find_key_differences(expected["output_keys"], actual["output_keys"]) == []


def test_json_output_of_stored_campaign_has_released_keys(stored_campaign_results):
    expected, actual = stored_campaign_results
    assert find_key_differences(expected["output_keys"], actual["output_keys"]) == []


def test_journal_has_released_event_kinds_and_keys(scenario_results):
    expected, actual = scenario_results
    assert actual["journal_keys"].keys() - {"verifying"} == expected["journal_keys"].keys()
    assert find_key_differences(expected["journal_keys"], actual["journal_keys"]) == []


def test_tsv_files_have_released_headers(scenario_results):
    expected, actual = scenario_results
    assert find_value_differences(expected["tsv_headers"], actual["tsv_headers"]) == []


def test_status_events_have_released_keys(scenario_results):
    expected, actual = scenario_results
    assert actual["status_event_keys"] == expected["status_event_keys"]


@pytest.mark.parametrize("command", RELEASED_COMMANDS)
def test_command_accepts_released_parameters(command, current_commands):
    expected, actual = RELEASED_COMMANDS[command], current_commands[command]

    assert actual["argument_counts"][: len(expected["argument_counts"])] == expected["argument_counts"]
    assert expected["options"].keys() - actual["options"].keys() == set()
    for flag, expected_option in expected["options"].items():
        actual_option = actual["options"][flag]
        assert actual_option["is_flag"] == expected_option["is_flag"], flag
        assert actual_option["multiple"] or not expected_option["multiple"], flag
        assert expected_option["required"] or not actual_option["required"], flag
        assert set(expected_option["choices"]) <= set(actual_option["choices"]), flag


def test_recordings_cover_every_command_with_json_output():
    names = [*scenarios.STORED_CAMPAIGNS, *(f"scenario-{name}" for name in scenarios.SCENARIOS if name != "failures")]
    recorded_commands = {command for name in names for command in harness.read_recording(name)["commands"].values()}
    assert recorded_commands == {name for name, command in RELEASED_COMMANDS.items() if "--json" in command["options"]}
